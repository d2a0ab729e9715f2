// SPDX-License-Identifier: LGPL-2.1-or-later
// What a consumer sends: decoded, and applied to a ledger in which it holds frames.

#include "fuzz/corpus.h"
#include "slots/frame_thinner.h"
#include "slots/ledger.h"

using namespace cudaipc;

extern "C" int LLVMFuzzerInitialize(const int* argc, char*** argv) {
  fuzz::sow(
      *argc, *argv,
      {fuzz::conversation(wire::Hello{.name = "seed"}, wire::Demand{}, wire::Release{false, {1, 2}},
                          wire::LetGo{7}, wire::Event{"key", false, {1}}, wire::Goodbye{"bye"}),
       fuzz::conversation<2>(
           wire::with_our_versions({.frame_interval = 5, .wants_questions = true}),
           wire::Keeping{2}, wire::Answer{{}, Route::upload})});
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) try {
  Ledger ledger;
  ledger.add_consumer(1);
  ledger.add_pool(7);
  ledger.add_slot(7, 8, 1);
  ledger.lend(7, 1);
  ledger.hold(1, 1, 8);
  ledger.hold(1, 2, 8);
  ledger.give_back(8);
  ledger.close_pool(7);
  ledger.settle();

  wire::Decoder<wire::ToProducer> decoder;
  fuzz::for_each_packet({data, size}, [&](wire::ByteView packet) {
    const wire::ToProducer message = decoder.feed(packet).value_or(wire::Ignored{});
    if (const auto* hello = std::get_if<wire::Hello>(&message)) {
      if (hello->window > wire::max_window || printable(hello->name) != hello->name)
        std::abort();
      FrameThinner thinner(hello->frame_interval);
      for (const int64_t time : {INT64_MIN / 4, INT64_MAX / 4, INT64_MIN / 4})
        thinner.pass({}, time);
    } else if (const auto* release = std::get_if<wire::Release>(&message)) {
      for (const Sequence sequence : release->sequences)
        ledger.release(1, sequence);
    } else if (const auto* let_go = std::get_if<wire::LetGo>(&message)) {
      ledger.let_go(1, let_go->pool);
    }
    if (!ledger.settle().dead.empty() && ledger.holds(1) > 0)
      std::abort();
  });
  return 0;
} catch (const Error&) {
  return 0;
}
