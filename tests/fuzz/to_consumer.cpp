// SPDX-License-Identifier: LGPL-2.1-or-later
// What a producer sends: decoded, and checked by a connection. No frame that gets through may reach
// beyond its slot.

#include "consumer/connection.h"
#include "fuzz/corpus.h"

using namespace cudaipc;

namespace {

void take_frame(Connection& connection, wire::Frame& frame) {
  const Hold hold = connection.accept(frame);
  connection.advance_to(frame.sequence);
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
  if (frame.count_bare_regions() > frame.regions.size())
    std::abort();
  if (frame.dependent)
    connection.drop(hold);
}

}  // namespace

extern "C" int LLVMFuzzerInitialize(const int* argc, char*** argv) {
  const wire::Frame frame{.sequence = 1,
                          .slot = 2,
                          .size = 64,
                          .layout = {8, 8, 1, {{{0, 8, 8, 8}}}},
                          .regions = {{.label = "cat"}},
                          .metas = {1, 2}};
  fuzz::sow(
      *argc, *argv,
      {fuzz::conversation(wire::Welcome{}, wire::Stream{.format = "GRAY8", .caps = "a/b"},
                          wire::Pool{1}, wire::Slot{1, 2, 64}, frame, wire::Event{"key"},
                          wire::Retire{1}, wire::Stalled{}, wire::End{}, wire::Goodbye{}),
       fuzz::conversation<2>(
           wire::Welcome{2}, wire::Stream{}, wire::Pool{1}, wire::Slot{1, 2, 1024}, frame,
           wire::Frame{.sequence = 2, .slot = 2, .size = 8, .start = 256, .is_packet = true}),
       fuzz::conversation<2>(
           wire::Welcome{2}, wire::Lease{}, wire::Stream{.is_tensors = true}, wire::Pool{1, {}, 5},
           wire::Lease{1}, wire::Slot{1, 2, 1024, {}, 6}, wire::LeftOut{1}, wire::Question{},
           wire::Frame{.sequence = 2,
                       .regions = {{}},
                       .tensors = {{"a", {2, 16}, {2, 3}, false, 2, 256}, {"b", {}, {0}, true, 2}},
                       .bare_regions = 1}),
       fuzz::conversation(wire::Refusal{"no"}, wire::Status{.consumers = {{.name = "a"}}})});
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) try {
  Connection connection(Transport(Fd()), 1, size % 2 * 4);
  wire::Decoder<wire::ToConsumer> decoder;
  const auto handle = [&](auto& message) {
    using Message = std::decay_t<decltype(message)>;
    if constexpr (std::is_same_v<Message, wire::Pool> || std::is_same_v<Message, wire::Lease>)
      connection.accept(message, Fd(dup(STDERR_FILENO)));
    else if constexpr (std::is_same_v<Message, wire::Frame>)
      take_frame(connection, message);
    else if constexpr (requires { connection.accept(message); })
      connection.accept(message);
  };
  fuzz::for_each_packet({data, size}, [&](wire::ByteView packet) {
    if (std::optional<wire::ToConsumer> message = decoder.feed(packet))
      std::visit(handle, *message);
    connection.take_unused_pools();
  });
  return 0;
} catch (const Error&) {
  return 0;
}
