// SPDX-License-Identifier: LGPL-2.1-or-later
// A socket, and a ring each way. The socket has the handshake, and after that only the peer's end
// and knocks, which wake a sleeping peer or bring a descriptor. A thread that waits for a frame is
// woken by a bell instead, which is faster.
#pragma once

#include <deque>
#include <optional>

#include "os/bell.h"
#include "transport/carrier.h"
#include "transport/ring.h"

namespace cudaipc {

class RingCarrier final : public Carrier {
 public:
  enum class Role { producer, consumer };

  RingCarrier(Fd socket, Role role) : socket_(std::move(socket)), role_(role) {}

  int fd() const override { return socket_.get(); }
  Sent send(wire::Header header, wire::ByteView body, int attached) override;
  std::optional<Packet> read() override;
  void end_output() override { shutdown(fd(), SHUT_WR); }

  void greet(wire::Header header, wire::ByteView body) override;
  void join(Fd ring) override;

  SharedFd make_bell() override;
  bool ring_bell() const override;

  void set_wake(Wake wake) override;
  bool has_input() const override;
  Lookout lookout() const override;
  void check_socket() override;
  short room_event() const override { return is_stuck_ ? POLLIN : POLLOUT; }
  bool has_found_room() const override;

 private:
  Sent send_by_socket(wire::Header header, wire::ByteView body, int attached) const;
  Sent knock(int attached = -1) const { return send_by_socket(wire::knock, {}, attached); }
  void wake_peer();
  bool reads_ring() const { return own_ && peers_; }
  bool take_knocks();

  const Fd socket_;
  const Role role_;
  std::optional<Ring> own_;                             // From greet() on.
  std::shared_ptr<const Ring> peers_;                   // From join() on.
  RingCursors<RingWord> cursors_{nullptr, 0, nullptr};  // Of no use without our own ring.
  std::optional<Bell> bell_;
  Wake wake_ = Wake::never;
  bool is_stuck_ = false;     // The last send found the ring full.
  std::deque<Fd> early_fds_;  // They have come ahead of their packets.
  // These two are reported after what the ring holds.
  bool socket_has_ended_ = false;
  std::optional<Error> fault_;
  PacketBuffer buffer_;
};

}  // namespace cudaipc
