// SPDX-License-Identifier: LGPL-2.1-or-later
// Whatever one consumer sends to a real session, while frames are published. An honest neighbour
// must lose no frame, and no slot that it holds may be lent again.

#include <set>

#include "check/fake_carrier.h"
#include "fuzz/corpus.h"
#include "memory/host/host.h"
#include "producer/output.h"

using namespace cudaipc;
using fuzz::require;

namespace {

constexpr uint64_t slot_size = 64;

class Rig {
 public:
  Rig() {
    output_.set_stream({.format = "GRAY8"});
    honest_line_.say(wire::Hello{.window = wire::max_window});
    honest_.read();
  }

  void hear(wire::ByteView packet) {
    hostile_line_.input.emplace_back(packet.begin(), packet.end());
    hostile_.serve(true, Clock::now());
    hostile_.settle();
    const wire::ConsumerStatus status = hostile_.status();
    require(status.held <= status.window && printable(status.name) == status.name);
  }

  // Now and then in a new pool, so that there are retired ones to let go of.
  void publish() {
    if (held_.size() == wire::max_window)
      return;
    if (held_.size() % 4 == 3) {
      slots_.remove_supply(supply_);
      supply_ = slots_.add_supply(host_device());
    }
    ExportedSlot* slot = slots_.lend(supply_, slot_size);
    if (!slot) {
      Growth growth = slots_.plan_growth(supply_, slot_size);
      growth.allocate();
      slots_.commit(growth);
      slot = slots_.lend(supply_, slot_size);
    }
    require(held_.insert(slot->description.id).second);
    wire::Frame frame{.slot = slot->description.id, .size = slot_size};
    while (const SharedSession blocker = output_.plan({&frame}).session)
      blocker->stall();
    output_.publish({&frame}, std::make_shared<KeptFrame>());
    // The history may still send the newest.
    if (ExportedSlot* previous = std::exchange(newest_, slot))
      slots_.give_back(*previous);
    slots_.settle();
    require(honest_.status().held == held_.size() && honest_.status().skipped == 0);
  }

 private:
  test::Line honest_line_;
  test::Line hostile_line_;
  ProducerNotifier notifier_{nullptr, Log()};
  Allocator slots_;
  SupplyId supply_ = slots_.add_supply(host_device());
  ExportedSlot* newest_ = nullptr;
  SessionContext context_{slots_, notifier_, {}, [this](ClientSession& session, auto& hello) {
                            hello.status_only
                                ? session.inform({})
                                : output_.subscribe(clients_.find(session.id()), hello);
                          }};
  ClientList clients_{context_};
  FenceQueue fences_;
  // With a GPU to ask about.
  Output output_{context_, fences_, fences_, {Backend::cuda}};
  ClientSession& honest_ = clients_.add(test::transport_on(honest_line_), 0);
  ClientSession& hostile_ = clients_.add(test::transport_on(hostile_line_), 0);
  std::set<SlotId> held_;
};

}  // namespace

extern "C" int LLVMFuzzerInitialize(const int* argc, char*** argv) {
  fuzz::sow(
      *argc, *argv,
      {fuzz::conversation(wire::Hello{.name = "seed"}, wire::Demand{}, wire::Release{{}, {1, 2}},
                          wire::Event{"key", false, {1}}, wire::Goodbye{"bye"}, wire::LetGo{7}),
       fuzz::conversation(
           wire::Hello{.lossless = true, .frame_interval = 5, .wants_questions = true},
           wire::Waiting{}, wire::Release{wire::Release::Kind::passed_on, {2}},
           wire::Answer{{}, Route::upload}),
       fuzz::conversation(wire::Hello{.status_only = true})});
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  Rig rig;
  fuzz::for_each_packet({data, size}, [&](wire::ByteView packet) {
    rig.hear(packet);
    rig.publish();
  });
  return 0;
}
