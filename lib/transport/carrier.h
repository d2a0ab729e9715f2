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
  std::shared_ptr<const std::atomic<uint32_t>> written;  // Null until the handshake is over.
  uint32_t read = 0;

  explicit operator bool() const { return written != nullptr; }
  bool sees_input() const { return written->load(std::memory_order_relaxed) != read; }
};

// Nothing here blocks. To wait for input: call set_wake(), poll fd() unless has_input(), and then
// call check_socket() and read(). Tests replace the RingCarrier with one that needs no socket.
class Carrier {
 public:
  virtual ~Carrier() = default;

  virtual int fd() const = 0;
  // Sends one packet, with `attached` unless that is negative.
  virtual Sent send(wire::Header header, wire::ByteView body, int attached) = 0;
  // Its bytes are valid until the next call.
  virtual std::optional<Packet> read() = 0;
  // The peer reads the end of its input after what has been sent.
  virtual void end_output() = 0;

  // The handshake. greet() sends our ring with its packet, and join() takes the peer's. Both throw
  // if the process lacks the memory or the descriptors.
  virtual void greet(wire::Header header, wire::ByteView body) = 0;
  virtual void join(Fd ring) = 0;

  // Returns the bell's ear, for the peer, or null if descriptors are short.
  virtual SharedFd make_bell() = 0;
  // Rings it if the peer awaits that, although there may be nothing to read yet.
  virtual bool ring_bell() const = 0;

  virtual void set_wake(Wake wake) = 0;
  // Whether read() has something that fd() may not show.
  virtual bool has_input() const = 0;
  virtual Lookout lookout() const = 0;
  // Takes in what has made fd() readable, such as the peer's end. read() reports any fault.
  virtual void check_socket() = 0;

  // After a send that found no room: what to poll fd() for, and whether room has come that fd() may
  // not show.
  virtual short room_event() const = 0;
  virtual bool has_found_room() const = 0;
};

}  // namespace cudaipc
