// SPDX-License-Identifier: LGPL-2.1-or-later
// What moves one connection's packets, in order, in both directions.
#pragma once

#include <span>

#include "os/socket.h"

namespace cudaipc {

// Nothing here blocks.
class Carrier {
 public:
  virtual ~Carrier() = default;

  // To poll for input, for room, and for the peer's end.
  virtual int fd() const = 0;
  // Sends `head` and `body` as one packet, with `attached` unless that is negative.
  virtual Sent send(std::span<const uint8_t> head, std::span<const uint8_t> body, int attached) = 0;
  // Up to Inbox::batch packets, valid until the inbox is next used.
  virtual std::span<Packet> read(Inbox& inbox) = 0;
  // The peer reads the end of its input after what has been sent.
  virtual void end_output() = 0;
};

class SocketCarrier final : public Carrier {
 public:
  explicit SocketCarrier(Fd socket) : socket_(std::move(socket)) {}

  int fd() const override { return socket_.get(); }
  Sent send(std::span<const uint8_t> head, std::span<const uint8_t> body, int attached) override {
    return send_packet(fd(), head, body, attached);
  }
  std::span<Packet> read(Inbox& inbox) override { return inbox.read(fd()); }
  void end_output() override { shutdown(fd(), SHUT_WR); }

 private:
  Fd socket_;
};

}  // namespace cudaipc
