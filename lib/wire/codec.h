// SPDX-License-Identifier: LGPL-2.1-or-later
// From packets to checked messages. No I/O.
#pragma once

#include <optional>

#include "wire/messages.h"

namespace cudaipc::wire {

// Starts every packet.
struct Header {
  static constexpr uint16_t more = 1;  // The body continues in the next packet.

  uint16_t type = 0;
  uint16_t flags = 0;

  static void fields(auto& self, auto& io) { io(self.type, self.flags); }
};

// A packet with no body, which the carrier keeps from the decoder.
inline constexpr Header knock{18};

// Joins the packets of one direction of one connection into messages. Throws Errc::refused for a
// peer of another protocol, and Errc::protocol for anything malformed. Names and reasons come out
// printable.
template <class Message>
class Decoder {
 public:
  // The message that this packet completes, if any.
  std::optional<Message> feed(ByteView packet);

 private:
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
