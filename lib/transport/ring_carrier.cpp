// SPDX-License-Identifier: LGPL-2.1-or-later
#include "transport/ring_carrier.h"

namespace cudaipc {
namespace {

// No less than a socket's usual buffer, so that whatever went at once by the socket still does.
constexpr uint32_t capacity = uint32_t{256} << 10U;
constexpr size_t max_early_fds = wire::max_pools * wire::max_leases;

bool is_a(const Packet& packet, wire::Header header) {
  return packet.bytes.size() >= sizeof header &&
         wire::unpack<wire::Header>(packet.bytes).type == header.type;
}

}  // namespace

// ---- Moving to the rings ----

void RingCarrier::do_without(const char* why) const {
  CUDAIPC_LOG(log_, info, "a connection stays on its socket, with no ring: ", why);
}

void RingCarrier::offer_ring() try {
  Fd memfd;
  const char* name = role_ == Role::producer ? "producer-ring.cudaipc" : "consumer-ring.cudaipc";
  Ring ring = Ring::create(name, capacity, memfd);
  if (SocketCarrier::send(wire::ring_offer, {}, memfd.get()) != Sent::yes)
    return do_without("the socket is full");
  own_.emplace(std::move(ring));
} catch (const Error& error) {
  do_without(error.what());
}

// A consumer's answer says that it has mapped the producer's ring, and the producer's first bell
// says the reverse. So whichever step fails for lack of resources, both stay on the socket.
void RingCarrier::on_offer(Packet& packet) {
  if (std::exchange(has_heard_offer_, true) || (role_ == Role::producer && !own_))
    throw Error(Errc::protocol, "a ring that was not agreed on");
  if (packet.lost_fd)
    return do_without(describe_errno(EMFILE).c_str());
  packet.check();
  try {
    peers_ = std::make_shared<const Ring>(Ring::of_peer(packet.fd));
  } catch (const Error& error) {
    if (error.code() == Errc::protocol)
      throw;
    return do_without(error.what());
  }
  if (role_ == Role::consumer)
    offer_ring();
  if (!own_)
    return;
  cursors_.emplace(RingCursors<RingWord>::Side{own_->head(), own_->capacity()},
                   RingCursors<RingWord>::Side{peers_->head(), peers_->capacity()});
  cursors_->set_wake(wake_);
}

// A side that waits for room polls for input. A consumer, which may have stopped reading, can do so
// only once nothing but bells comes by the socket.
bool RingCarrier::may_write_ring() const {
  return cursors_ && (role_ == Role::producer || reads_ring_);
}

// A full socket needs no bell, since the peer has others to wake it.
[[gnu::hot]] Sent RingCarrier::ring_bell(int attached) {
  const Sent sent = SocketCarrier::send(wire::ring_bell, {}, attached);
  if (sent == Sent::yes && !std::exchange(writes_ring_, true))
    CUDAIPC_LOG(log_, info, "a connection has moved from its socket to a ring");
  return sent;
}

[[gnu::hot]] void RingCarrier::on_bell(Packet& packet) {
  if (!cursors_)
    throw Error(Errc::protocol, "a bell without a ring");
  if (!is_a(packet, wire::ring_bell))
    throw Error(Errc::protocol, "a message by the socket after it had moved to its ring");
  packet.check();
  if (packet.fd && (role_ == Role::producer || early_fds_.size() >= max_early_fds))
    throw Error(Errc::protocol, "a stray file descriptor");
  if (packet.fd)
    early_fds_.push_back(std::move(packet.fd));
  reads_ring_ = true;
}

// ---- Sending ----

[[gnu::hot]] Sent RingCarrier::send(wire::Header header, wire::ByteView body, int attached) {
  if (!writes_ring_ && (!may_write_ring() || ring_bell() != Sent::yes))
    return SocketCarrier::send(header, body, attached);

  const uint32_t room = Ring::room_for(sizeof header + body.size());
  is_stuck_ = !cursors_->has_room(room);
  if (is_stuck_) {
    if (cursors_->should_wake_for_room())
      ring_bell();
    // No bell could tell us of room any more.
    return socket_has_ended_ ? Sent::peer_closed : Sent::full;
  }
  if (const Sent sent = attached < 0 ? Sent::yes : ring_bell(attached); sent != Sent::yes)
    return sent;
  own_->put(cursors_->written(), header, body, attached >= 0);
  // A producer reads the releases when it needs a slot.
  if (cursors_->publish(room, header.type == wire::Release::type))
    ring_bell();
  return Sent::yes;
}

bool RingCarrier::has_found_room() const {
  return is_stuck_ && (socket_has_ended_ || cursors_->peer_has_read_all());
}

// ---- Reading ----

[[gnu::hot]] void RingCarrier::set_wake(Wake wake) {
  if (std::exchange(wake_, wake) != wake && cursors_)
    cursors_->set_wake(wake);
}

[[gnu::hot]] bool RingCarrier::has_input() const {
  return socket_has_ended_ || (reads_ring_ && cursors_->unread() > 0);
}

[[gnu::hot]] Lookout RingCarrier::lookout() const {
  if (!reads_ring_)
    return {};
  return {{peers_, &peers_->head()->written}, static_cast<uint32_t>(cursors_->read())};
}

[[gnu::hot]] void RingCarrier::check_socket(Inbox& inbox) {
  if (reads_ring_)
    take_bells(inbox);
}

// Reads one batch. False if there was nothing.
[[gnu::hot]] bool RingCarrier::take_bells(Inbox& inbox) {
  if (socket_has_ended_)
    return false;
  Batch batch;
  try {
    batch = SocketCarrier::read(inbox);
    for (Packet& packet : batch.packets) {
      socket_has_ended_ |= packet.bytes.empty();
      if (!socket_has_ended_)
        on_bell(packet);
    }
  } catch (const std::exception& error) {
    socket_has_ended_ = true;
    fault_ = Error::from(error);
  }
  inbox.discard();
  return !batch.packets.empty();
}

[[gnu::hot]] Carrier::Batch RingCarrier::read(Inbox& inbox) {
  if (reads_ring_ && cursors_->unread() > 0)
    return read_ring(inbox);
  if (fault_)
    throw Error(*fault_);
  if (socket_has_ended_) {
    inbox.discard();
    return {{&inbox.add(0), 1}};
  }
  return reads_ring_ ? Batch() : read_socket(inbox);
}

// Passes on the peer's messages, and acts on what is for the carrier itself.
Carrier::Batch RingCarrier::read_socket(Inbox& inbox) {
  const Batch batch = SocketCarrier::read(inbox);
  size_t kept = 0;
  try {
    for (Packet& packet : batch.packets) {
      socket_has_ended_ |= packet.bytes.empty();
      if (socket_has_ended_)
        break;
      if (reads_ring_ || is_a(packet, wire::ring_bell))
        on_bell(packet);
      else if (is_a(packet, wire::ring_offer))
        on_offer(packet);
      else
        std::swap(batch.packets[kept++], packet);
    }
  } catch (const Error& error) {
    socket_has_ended_ = true;
    fault_ = error;
  }
  return {batch.packets.first(kept), batch.has_more || has_input()};
}

[[gnu::hot]] Carrier::Batch RingCarrier::read_ring(Inbox& inbox) {
  inbox.discard();
  const uint64_t start = cursors_->read();
  const uint64_t end = start + cursors_->unread();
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
  if (position > start && cursors_->consume(static_cast<uint32_t>(position - start)))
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
