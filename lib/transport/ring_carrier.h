// SPDX-License-Identifier: LGPL-2.1-or-later
// Starts on the socket, and moves each direction to a ring once both peers have mapped both.
//
// After that the socket carries only bells, which wake a sleeping peer or bring a descriptor, and
// the peer's end. A bell goes by the socket because a peer cannot make that block. It could with an
// eventfd or a pipe that it also holds, and it could move a waiter off a shared futex.
#pragma once

#include <deque>
#include <optional>

#include "os/log.h"
#include "transport/carrier.h"
#include "transport/ring.h"

namespace cudaipc {

class RingCarrier final : public SocketCarrier {
 public:
  enum class Role { producer, consumer };

  // `log` must outlive it.
  RingCarrier(Fd socket, Role role, const Log& log)
      : SocketCarrier(std::move(socket)), role_(role), log_(log) {}

  Sent send(wire::Header header, wire::ByteView body, int attached) override;
  Batch read(Inbox& inbox) override;

  void offer_ring() override;
  void set_wake(Wake wake) override;
  bool has_input() const override;
  Lookout lookout() const override;
  void check_socket(Inbox& inbox) override;
  short room_event() const override { return is_stuck_ ? POLLIN : POLLOUT; }
  bool has_found_room() const override;

 private:
  Batch read_socket(Inbox& inbox);
  Batch read_ring(Inbox& inbox);
  bool take_packet(Inbox& inbox, uint64_t& position, uint32_t unread);
  void fetch_fd(Inbox& inbox);
  bool take_bells(Inbox& inbox);
  void on_offer(Packet& packet);
  void on_bell(Packet& packet);
  bool may_write_ring() const;
  Sent ring_bell(int attached = -1);
  void do_without(const char* why) const;

  const Role role_;
  const Log& log_;
  bool has_heard_offer_ = false;
  std::optional<Ring> own_;
  std::shared_ptr<const Ring> peers_;
  std::optional<RingCursors<RingWord>> cursors_;  // Once both are there.
  Wake wake_ = Wake::never;

  bool writes_ring_ = false;  // From our first bell on.
  bool is_stuck_ = false;     // The last send found the ring full.

  bool reads_ring_ = false;   // From the peer's first bell on.
  std::deque<Fd> early_fds_;  // They have come ahead of their packets.
  // These two are reported after what the ring holds.
  bool socket_has_ended_ = false;
  std::optional<Error> fault_;
};

}  // namespace cudaipc
