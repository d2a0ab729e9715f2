// SPDX-License-Identifier: LGPL-2.1-or-later
// What moves one connection's packets, in order, in both directions.
#pragma once

#include <poll.h>

#include <span>

#include "os/socket.h"
#include "transport/ring_cursors.h"
#include "wire/codec.h"

namespace cudaipc {

// Shows input with no lock and no system call. It stays safe to use after its carrier is gone.
struct Lookout {
  std::shared_ptr<const std::atomic<uint32_t>> written;  // Null if the carrier has no ring.
  uint32_t read = 0;

  explicit operator bool() const { return written != nullptr; }
  bool sees_input() const { return written->load(std::memory_order_relaxed) != read; }
};

// Nothing here blocks. To wait for input: call set_wake(), poll fd() unless has_input(), and then
// call check_socket() and read(). The defaults are for a socket, whose descriptor shows everything.
class Carrier {
 public:
  struct Batch {
    std::span<Packet> packets;  // Valid until the inbox is next used.
    bool has_more = false;
  };

  virtual ~Carrier() = default;

  virtual int fd() const = 0;
  // Sends one packet, with `attached` unless that is negative.
  virtual Sent send(wire::Header header, wire::ByteView body, int attached) = 0;
  virtual Batch read(Inbox& inbox) = 0;
  // The peer reads the end of its input after what has been sent.
  virtual void end_output() = 0;

  // For a producer whose consumer has the feature. Until both have a ring, the socket serves.
  virtual void offer_ring() {}
  virtual void set_wake(Wake /*wake*/) {}
  // Whether read() has something that fd() may not show.
  virtual bool has_input() const { return false; }
  virtual Lookout lookout() const { return {}; }
  // Takes in what has made fd() readable, such as the peer's end. read() reports any fault.
  virtual void check_socket(Inbox& /*inbox*/) {}

  // After a send that found no room: what to poll fd() for, and whether room has come that fd() may
  // not show.
  virtual short room_event() const { return POLLOUT; }
  virtual bool has_found_room() const { return false; }
};

class SocketCarrier : public Carrier {
 public:
  explicit SocketCarrier(Fd socket) : socket_(std::move(socket)) {}

  int fd() const final { return socket_.get(); }
  Sent send(wire::Header header, wire::ByteView body, int attached) override {
    return send_packet(fd(), {reinterpret_cast<const uint8_t*>(&header), sizeof header}, body,
                       attached);
  }
  Batch read(Inbox& inbox) override {
    const std::span<Packet> packets = inbox.read(fd());
    return {packets, packets.size() == Inbox::batch};
  }
  void end_output() final { shutdown(fd(), SHUT_WR); }

 private:
  Fd socket_;
};

}  // namespace cudaipc
