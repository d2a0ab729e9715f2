// SPDX-License-Identifier: LGPL-2.1-or-later
// Whatever a producer sends to a real subscription. No frame that it hands over may reach beyond
// its slot.

#include "check/fake_carrier.h"
#include "consumer/subscription.h"
#include "fuzz/corpus.h"

using namespace cudaipc;

namespace {

void check_bounds(const wire::Frame& frame, const Hold& hold) {
  const uint64_t room = hold.slot ? hold.slot->description.size : 0;
  if (__uint128_t{frame.start} + frame.size > room)
    std::abort();
  for (const wire::Plane& plane : frame.layout.planes()) {
    if (__uint128_t{plane.offset} + __uint128_t{plane.stride} * (plane.rows - 1) + plane.row_bytes >
        room)
      std::abort();
  }
  for (size_t i = 0; i < frame.tensors.size(); ++i) {
    const wire::Tensor& tensor = frame.tensors[i];
    long double bits = 1.0L * tensor.type.bits * tensor.type.lanes;
    for (const int64_t length : tensor.shape)
      bits *= length;
    if (bits < 0 || tensor.start + bits / 8 > hold.tensors.at(i)->description.size)
      std::abort();
  }
}

}  // namespace

extern "C" int LLVMFuzzerInitialize(const int* argc, char*** argv) {
  const wire::Frame frame{.sequence = 1,
                          .slot = 2,
                          .size = 64,
                          .layout = {8, 8, 1, {{{0, 8, 8, 8}}}},
                          .regions = {{.label = "cat"}},
                          .metas = {1, 2}};
  fuzz::sow(*argc, *argv,
            {fuzz::conversation(wire::Welcome{}, wire::Stream{.format = "GRAY8", .caps = "a/b"},
                                wire::Pool{1}, wire::Slot{1, 2, 64}, frame, wire::Event{"key"},
                                wire::Retire{1}, wire::Stalled{}, wire::End{}, wire::Goodbye{}),
             fuzz::conversation(
                 wire::Welcome{}, wire::Stream{}, wire::Pool{1}, wire::Slot{1, 2, 1024}, frame,
                 wire::Frame{.sequence = 2, .slot = 2, .size = 8, .start = 256, .is_packet = true}),
             fuzz::conversation(wire::Welcome{}, wire::Lease{}, wire::Stream{.is_tensors = true},
                                wire::Pool{1, {}, 5}, wire::Lease{1}, wire::Slot{1, 2, 1024, {}, 6},
                                wire::LeftOut{1}, wire::Passed{}, wire::Question{},
                                wire::Frame{.sequence = 2,
                                            .regions = {{}},
                                            .tensors = {{"a", {2, 16}, {2, 3}, false, 2, 256},
                                                        {"b", {}, {0}, true, 2}}}),
             fuzz::conversation(wire::Refusal{"no"}),
             fuzz::conversation(wire::Status{.consumers = {{.name = "a"}}})});
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const ConsumerOptions options{
      .address = "unused", .lossless = size % 2 == 0, .window = size % 3 == 0 ? 4U : 0U};
  test::Line line{.has_descriptors = true};
  ConsumerNotifier notifier(nullptr, Log());
  Subscription subscription(options, notifier);
  subscription.connect(test::transport_on(line));
  Connection& connection = *subscription.current();

  fuzz::for_each_packet({data, size}, [&](wire::ByteView packet) {
    line.input.emplace_back(packet.begin(), packet.end());
    subscription.read(connection);
    if (const std::optional<Location> gpu = subscription.question())
      subscription.answer(*gpu, {static_cast<Route>(gpu->gpu[0] % 4)});
    // The user is away for some packets, and keeps some frames.
    while (const auto next = packet.size() % 5 != 0 ? subscription.take_next() : std::nullopt) {
      const auto* held = std::get_if<DeliveryQueue::HeldFrame>(&next->arrival->content);
      if (!held)
        continue;
      check_bounds(held->description, held->hold);
      if (held->description.pts % 2 == 1) {
        connection.take_back(held->hold);
        subscription.intake().release({&held->hold, 1});
      }
    }
    connection.take_unused_pools();
  });
  subscription.leave();
  return 0;
}
