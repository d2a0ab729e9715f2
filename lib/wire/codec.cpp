// SPDX-License-Identifier: LGPL-2.1-or-later
#include "wire/codec.h"

#include <utility>

namespace cudaipc::wire {
namespace {

inline void require(bool condition, const char* otherwise) {
  if (!condition)
    throw Error(Errc::invalid, otherwise);
}

void check(const Location& location) {
  require(location.backend == Backend::host || location.backend == Backend::cuda,
          "an unknown memory backend");
}

void check(const Pool& pool) {
  check(pool.location);
  require(pool.kind <= PoolType::vmm, "an unknown type of pool");
  require(pool.kind != PoolType::vmm || (pool.size > 0 && pool.size <= 4 * max_frame_size),
          "a VMM block without a size, or of more than 16 GiB");
}

void check(const Terms& terms) {
  require(terms.readers.mode <= Readers::Mode::everyone, "an unknown kind of readers");
}

void check(const Welcome& welcome) {
  check(welcome.terms);
}

void check(const Demand& demand) {
  require(demand.frame_interval <= max_frame_interval, "a max-rate below one frame a day");
}

void check(const Answer& answer) {
  require(answer.route <= Route::peer, "an unknown route");
}

void check(const Slot& slot) {
  require(slot.id != no_slot && slot.size > 0, "a slot without an id or a size");
  check_frame_size(slot.size);
}

void check(const Release& release) {
  require(release.kind <= Release::Kind::passed_on, "an unknown kind of release");
  require(release.sequences.size() <= max_window, "a release of more frames than any window");
}

void make_printable(std::string& text) {
  constexpr size_t longest_reason = 4096;
  text = printable(std::string_view(text).substr(0, longest_reason));
}

// The stamp is checked before the rest, which another protocol may lay out in any way.
void check_stamp(ByteView rest, const char* peer) {
  if (rest.size() >= sizeof(Stamp) && unpack<Stamp>(rest) == Stamp())
    return;
  throw Error(Errc::refused, "the ", peer, " speaks another protocol than cudaipc ",
              CUDAIPC_VERSION, "; upgrade the producer and its consumers together");
}

template <class T>
[[gnu::hot]] void decode_into(T& message, ByteView body) {
  if constexpr (std::is_same_v<T, Hello>)
    check_stamp(body, "consumer");
  if constexpr (std::is_same_v<T, Welcome>)
    check_stamp(body, "producer");
  if constexpr (std::is_same_v<T, Refusal>)
    check_stamp(body.subspan(sizeof(uint32_t) + unpack<ByteView>(body).size()), "producer");

  Reader read(body);
  read(message);
  require(read.done(), "a message with bytes after its end");
  if constexpr (requires { wire::check(message); })
    wire::check(message);
  else if constexpr (requires { check(message); })
    check(message);

  if constexpr (std::is_same_v<T, Hello>) {
    make_printable(message.name);
    make_printable(message.release);
  }
  if constexpr (std::is_same_v<T, Refusal>)
    make_printable(message.reason);
  if constexpr (std::is_same_v<T, Goodbye>)
    make_printable(message.failure);
  if constexpr (std::is_same_v<T, Status>) {
    make_printable(message.release);
    for (Upstream& upstream : message.upstreams)
      make_printable(upstream.address);
    for (ConsumerStatus& consumer : message.consumers) {
      make_printable(consumer.name);
      make_printable(consumer.release);
    }
  }
}

template <class Message, size_t index = 0>
void decode(Message& message, uint16_t type, ByteView body) {
  if constexpr (index == std::variant_size_v<Message>)
    throw Error(Errc::protocol, "a message of unknown type ", type);
  else if (type == std::variant_alternative_t<index, Message>::type)
    decode_into(message.template emplace<index>(), body);
  else
    decode<Message, index + 1>(message, type, body);
}

// The result is never moved, since a frame is large.
template <class Message>
[[gnu::hot]] std::optional<Message> decoded(uint16_t type, ByteView body) {
  std::optional<Message> message(std::in_place, std::in_place_type<Goodbye>);
  decode(*message, type, body);
  return message;
}

}  // namespace

void check(const Hello& hello) {
  require(hello.window <= max_window, "a window of more than 64 frames");
  require(hello.rewind_ns <= INT64_MAX / 2, "a rewind of centuries");
  require(hello.frame_interval <= max_frame_interval, "a max-rate below one frame a day");
  check_limit("a client name", hello.name.size(), max_name_size, "256 bytes");
  check_limit("a release name", hello.release.size(), max_name_size, "256 bytes");
}

void check(const Stream& stream) {
  check(stream.location);
  check_limit("a caps string", stream.caps.size(), max_caps_size, "1 MiB");
  check_limit("a caps string", stream.other_caps.size(), max_caps_size, "1 MiB");
  for (const std::string* name : {&stream.format, &stream.colorimetry, &stream.chroma_site})
    check_limit("a format name", name->size(), max_name_size, "256 bytes");
  require(stream.width <= INT32_MAX && stream.height <= INT32_MAX, "a picture size out of range");
  require(stream.pixel_aspect[0] > 0 && stream.pixel_aspect[1] > 0 &&
              stream.scan <= Stream::Scan::alternate &&
              stream.orientation <= Orientation::transverse,
          "an unknown way to display a picture");
  require(stream.rate_numerator <= INT32_MAX && stream.rate_denominator <= INT32_MAX &&
              stream.rate_denominator > 0,
          "a frame rate out of range");
}

[[gnu::hot]] void check(const Frame& frame) {
  check_frame_size(frame.size);
  check_metadata_size(frame.metas.size());
  check_limit("a frame's region metadata", frame.region_bytes(), max_metadata_size, "16 MiB");
  require(frame.start <= (frame.slot == no_slot ? 0 : max_frame_size),
          "a frame that reaches beyond its slot");
  require(!frame.is_packet || frame.may_be_packet(),
          "a packet without a slot, or too large for one");
  require(frame.start == 0 || frame.layout.plane_count == 0, "a picture inside another's slot");
  require(frame.layout.fits(frame.size), "a layout that reaches beyond its slot");
  require(frame.layout.width <= INT32_MAX && frame.layout.height <= INT32_MAX,
          "a picture size out of range");

  require(frame.clock_time == no_clock_time || is_sane(frame.clock_time),
          "a clock time out of range");
  require(is_sane(frame.origin_time), "an origin's time out of range");
  if (frame.tensors.empty())
    return;
  check_names(frame.tensors);
  for (const Tensor& tensor : frame.tensors) {
    require(tensor.slot != no_slot && tensor.start <= max_frame_size - tensor.size(),
            "a tensor that reaches beyond its slot");
    require(tensor.start % packet_alignment == 0, "a tensor that is not aligned");
  }
}

void check(const Event& event) {
  check_limit("an event name", event.key.size(), max_name_size, "256 bytes");
  check_limit("an event", event.payload.size(), max_metadata_size, "16 MiB");
}

template <class Message>
[[gnu::hot]] std::optional<Message> Decoder<Message>::feed(ByteView packet) try {
  const auto header = unpack<Header>(packet);
  const ByteView body = packet.subspan(sizeof(Header));
  if (!unfinished_type_ && !(header.flags & Header::more))
    return decoded<Message>(header.type, body);

  require(unfinished_type_.value_or(header.type) == header.type,
          "a message in the middle of another's parts");
  check_limit("a message", unfinished_.size() + body.size(), max_message_size, "33 MiB");
  unfinished_type_ = header.type;
  unfinished_.insert(unfinished_.end(), body.begin(), body.end());
  if (header.flags & Header::more)
    return std::nullopt;
  unfinished_type_.reset();
  return decoded<Message>(header.type, std::exchange(unfinished_, {}));
} catch (const Error& error) {
  if (error.code() == Errc::refused)
    throw;
  throw Error({Errc::protocol, error.origin()}, error.what());
}

template class Decoder<ToProducer>;
template class Decoder<ToConsumer>;

}  // namespace cudaipc::wire
