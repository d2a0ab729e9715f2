// SPDX-License-Identifier: LGPL-2.1-or-later
#include "transport/ring_carrier.h"

namespace cudaipc {
namespace {

constexpr uint32_t ring_capacity = uint32_t{256} << 10U;
constexpr size_t max_early_fds = wire::max_pools;

// Stands for the producer's head until its welcome, so that a consumer can write from its hello on.
const Ring::Head unseen_head{};

}  // namespace

// ---- The handshake ----

void RingCarrier::greet(wire::Header header, wire::ByteView body) {
  Fd memfd;
  const char* name = role_ == Role::producer ? "producer-ring.cudaipc" : "consumer-ring.cudaipc";
  Ring ring = Ring::create(name, ring_capacity, memfd);
  RingCursors<RingWord> cursors(ring.head(), ring_capacity, peers_ ? peers_->head() : &unseen_head);
  cursors.set_wake(wake_);
  // It is the socket's first packet, so there is room. read() reports a peer that has closed.
  send_by_socket(header, body, memfd.get());
  own_.emplace(std::move(ring));
  cursors_ = cursors;
}

void RingCarrier::join(Fd ring) {
  if (!ring)
    throw Error(Errc::protocol, "a handshake without a ring");
  peers_ = std::make_shared<const Ring>(Ring::of_peer(ring));
  cursors_.set_peer(peers_->head());
}

// ---- Sending ----

[[gnu::hot]] Sent RingCarrier::send_by_socket(wire::Header header, wire::ByteView body,
                                              int attached) const {
  return send_packet(fd(), {reinterpret_cast<const uint8_t*>(&header), sizeof header}, body,
                     attached);
}

SharedFd RingCarrier::make_bell() {
  const auto ear = std::make_shared<Fd>();
  bell_ = Bell::make(*ear);
  return bell_ ? ear : nullptr;
}

[[gnu::hot]] bool RingCarrier::ring_bell() const {
  if (!bell_ || !cursors_.peer_awaits_bell())
    return false;
  bell_->ring();
  return true;
}

// A thread that has stopped awaiting the bell meanwhile reads the ring before it sleeps again.
[[gnu::hot]] void RingCarrier::wake_peer() {
  if (!ring_bell())
    knock();
}

// A knock that finds the socket full is not missed, since the peer has others there to wake it.
[[gnu::hot]] Sent RingCarrier::send(wire::Header header, wire::ByteView body, int attached) {
  // A refusal or a status, in place of the welcome.
  if (!own_)
    return send_by_socket(header, body, attached);

  const uint32_t room = Ring::room_for(sizeof header + body.size());
  is_stuck_ = !cursors_.has_room(room);
  if (is_stuck_) {
    if (cursors_.should_wake_for_room())
      wake_peer();
    // No knock could tell us of room any more.
    return socket_has_ended_ ? Sent::peer_closed : Sent::full;
  }
  if (const Sent sent = attached < 0 ? Sent::yes : knock(attached); sent != Sent::yes)
    return sent;
  own_->put(cursors_.written(), header, body, attached >= 0);
  // A producer reads the releases when it needs a slot. Before its welcome we cannot see whether
  // it sleeps.
  if (cursors_.publish(room, header.type == wire::Release::type) || !peers_)
    wake_peer();
  return Sent::yes;
}

bool RingCarrier::has_found_room() const {
  return is_stuck_ && (socket_has_ended_ || cursors_.peer_has_read_all());
}

// ---- Reading ----

[[gnu::hot]] void RingCarrier::set_wake(Wake wake) {
  if (std::exchange(wake_, wake) != wake && own_)
    cursors_.set_wake(wake);
}

[[gnu::hot]] bool RingCarrier::has_input() const {
  return socket_has_ended_ || (reads_ring() && cursors_.unread() > 0);
}

[[gnu::hot]] Lookout RingCarrier::lookout() const {
  if (!reads_ring())
    return {};
  return {{peers_, &peers_->head()->written}, static_cast<uint32_t>(cursors_.read())};
}

[[gnu::hot]] void RingCarrier::check_socket() {
  if (reads_ring())
    take_knocks();
}

// Only so many, since a peer may knock without end. Returns whether there may be more.
[[gnu::hot]] bool RingCarrier::take_knocks() try {
  constexpr int most_knocks = 16;
  PacketBuffer buffer;
  for (int i = 0; i < most_knocks && !socket_has_ended_; ++i) {
    std::optional<Packet> packet = receive_packet(fd(), buffer);
    socket_has_ended_ = packet && packet->bytes.empty();
    if (!packet || socket_has_ended_)
      return false;
    if (wire::unpack<wire::Header>(packet->bytes).type != wire::knock.type)
      throw Error(Errc::protocol, "a message by the socket after the handshake");
    if (packet->fd && (role_ == Role::producer || early_fds_.size() >= max_early_fds))
      throw Error(Errc::protocol, "a stray file descriptor");
    if (packet->fd)
      early_fds_.push_back(std::move(packet->fd));
  }
  return !socket_has_ended_;
} catch (const std::exception& error) {
  socket_has_ended_ = true;
  fault_ = Error::from(error);
  return false;
}

[[gnu::hot]] std::optional<Packet> RingCarrier::read() {
  if (!reads_ring())
    return receive_packet(fd(), buffer_);
  const uint32_t unread = cursors_.unread();
  if (unread == 0 && fault_)
    throw Error(*fault_);
  if (unread == 0)
    return socket_has_ended_ ? std::optional(Packet()) : std::nullopt;

  const Ring::Record record = peers_->take(cursors_.read(), unread, buffer_);
  Packet packet{std::span(buffer_).first(record.size)};
  if (record.has_fd) {
    // It was sent before its packet, so it is in the socket, behind any number of plain knocks.
    if (early_fds_.empty() && take_knocks() && early_fds_.empty())
      return std::nullopt;
    if (early_fds_.empty())
      throw fault_.value_or(Error(Errc::protocol, "a packet without its file descriptor"));
    packet.fd = std::move(early_fds_.front());
    early_fds_.pop_front();
  }
  if (cursors_.consume(Ring::room_for(record.size)))
    knock();
  return packet;
}

}  // namespace cudaipc
