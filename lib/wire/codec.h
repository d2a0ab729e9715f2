// SPDX-License-Identifier: LGPL-2.1-or-later
// From packets to checked messages. No I/O.
#pragma once

#include <optional>

#include "wire/messages.h"

namespace cudaipc::wire {

// Starts every packet.
struct Header {
  static constexpr uint16_t optional = 1;  // A reader that does not know the type ignores it.
  static constexpr uint16_t more = 2;      // The body continues in the next packet.

  uint16_t type = 0;
  uint16_t flags = 0;

  static void fields(auto& self, auto& io) { io(self.type, self.flags); }
};

// The packets of feature::ring. They have no body, and the carrier keeps them from the decoder.
inline constexpr Header ring_offer{17, Header::optional};  // With the sender's ring attached.
inline constexpr Header ring_bell{18, 0};

// A message declares `is_optional` if a reader may do without it.
template <class Message>
concept OptionalMessage = Message::is_optional;

template <class Message>
constexpr Header header_of() {
  return {Message::type, OptionalMessage<Message> ? Header::optional : uint16_t{0}};
}

// Joins the packets of one direction of one connection into messages. Throws Errc::protocol for
// anything malformed. Names and reasons come out printable. It learns the version from the hello or
// the welcome.
template <class Message>
class Decoder {
 public:
  // The message that this packet completes, if any.
  std::optional<Message> feed(ByteView packet);

 private:
  std::optional<Message> finish(Header header, ByteView body);

  Version version_ = 1;
  std::optional<uint16_t> unfinished_type_;
  Bytes unfinished_;
};

extern template class Decoder<ToProducer>;
extern template class Decoder<ToConsumer>;

// Each throws for a message that the decoder would refuse, so that a sender can fail first.
void check(const Hello& hello);
void check(const Stream& stream);
void check(const Frame& frame);
void check(const Event& event);

}  // namespace cudaipc::wire
