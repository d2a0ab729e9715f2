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

// A bell that finds the socket full is not missed, since the peer has others there to wake it.
[[gnu::hot]] Sent RingCarrier::send(wire::Header header, wire::ByteView body, int attached) {
  // A refusal or a status, in place of the welcome.
  if (!own_)
    return send_by_socket(header, body, attached);

  const uint32_t room = Ring::room_for(sizeof header + body.size());
  is_stuck_ = !cursors_.has_room(room);
  if (is_stuck_) {
    if (cursors_.should_wake_for_room())
      ring_bell();
    // No bell could tell us of room any more.
    return socket_has_ended_ ? Sent::peer_closed : Sent::full;
  }
  if (const Sent sent = attached < 0 ? Sent::yes : ring_bell(attached); sent != Sent::yes)
    return sent;
  own_->put(cursors_.written(), header, body, attached >= 0);
  // A producer reads the releases when it needs a slot. Before its welcome we cannot see whether
  // it sleeps.
  if (cursors_.publish(room, header.type == wire::Release::type) || !peers_)
    ring_bell();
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

[[gnu::hot]] void RingCarrier::check_socket(Inbox& inbox) {
  if (reads_ring())
    take_bells(inbox);
}

// Reads one batch. False if there was nothing.
[[gnu::hot]] bool RingCarrier::take_bells(Inbox& inbox) {
  if (socket_has_ended_)
    return false;
  std::span<Packet> packets;
  try {
    packets = inbox.read(fd());
    for (Packet& packet : packets) {
      socket_has_ended_ |= packet.bytes.empty();
      if (!socket_has_ended_)
        on_bell(packet);
    }
  } catch (const std::exception& error) {
    socket_has_ended_ = true;
    fault_ = Error::from(error);
  }
  inbox.discard();
  return !packets.empty();
}

[[gnu::hot]] void RingCarrier::on_bell(Packet& packet) {
  packet.check();
  if (wire::unpack<wire::Header>(packet.bytes).type != wire::ring_bell.type)
    throw Error(Errc::protocol, "a message by the socket after the handshake");
  if (packet.fd && (role_ == Role::producer || early_fds_.size() >= max_early_fds))
    throw Error(Errc::protocol, "a stray file descriptor");
  if (packet.fd)
    early_fds_.push_back(std::move(packet.fd));
}

[[gnu::hot]] Carrier::Batch RingCarrier::read(Inbox& inbox) {
  if (!reads_ring()) {
    // One at a time, since bells follow the packet that ends the handshake.
    const std::span<Packet> packets = inbox.read(fd(), 1);
    return {packets, !packets.empty()};
  }
  if (cursors_.unread() > 0)
    return read_ring(inbox);
  if (fault_)
    throw Error(*fault_);
  if (socket_has_ended_) {
    inbox.discard();
    return {{&inbox.add(0), 1}};
  }
  return {};
}

[[gnu::hot]] Carrier::Batch RingCarrier::read_ring(Inbox& inbox) {
  inbox.discard();
  const uint64_t start = cursors_.read();
  const uint64_t end = start + cursors_.unread();
  uint64_t position = start;
  try {
    while (position < end && inbox.packets().size() < Inbox::batch &&
           take_packet(inbox, position, static_cast<uint32_t>(end - position))) {
    }
  } catch (const Error&) {
    // The packets before it are delivered first, and the next call comes here again.
    if (position == start)
      throw;
  }
  if (position > start && cursors_.consume(static_cast<uint32_t>(position - start)))
    ring_bell();
  return {inbox.packets(), has_input()};
}

// False if the packet must wait for the next batch, since we need the inbox for its descriptor.
[[gnu::hot]] bool RingCarrier::take_packet(Inbox& inbox, uint64_t& position, uint32_t unread) {
  const Ring::Record record = peers_->take(position, unread, inbox.next_buffer());
  if (record.has_fd && early_fds_.empty()) {
    if (inbox.packets().empty())
      fetch_fd(inbox);
    return false;
  }
  Packet& packet = inbox.add(record.size);
  if (record.has_fd) {
    packet.fd = std::move(early_fds_.front());
    early_fds_.pop_front();
  }
  position += Ring::room_for(record.size);
  return true;
}

// It was sent before its packet, so it is in the socket, behind any number of plain bells.
void RingCarrier::fetch_fd(Inbox& inbox) {
  if (!take_bells(inbox) && early_fds_.empty())
    throw fault_ ? Error(*fault_) : Error(Errc::protocol, "a packet without its file descriptor");
}

}  // namespace cudaipc
