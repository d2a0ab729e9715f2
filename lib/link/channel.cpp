// SPDX-License-Identifier: LGPL-2.1-or-later
#include "link/channel.h"

#include <algorithm>

namespace cudaipc {
namespace {

constexpr size_t max_backlog_messages = 1024;
constexpr size_t max_backlog_bytes = 32 * wire::mebibyte;

}  // namespace

void Channel::send(wire::Header header, wire::ByteView body, int attached, Gate gate) {
  size_t sent = 0;
  if (mute_ ||
      (backlog_.empty() && gate <= open_gate_ && send_packets(header, body, sent, attached)))
    return;
  backlog_.push_back({header, {body.begin(), body.end()}, sent, attached, gate});
  backlog_bytes_ += backlog_.back().weight();
  backlog_frames_ += backlog_.back().is_frame() ? 1 : 0;
}

void Channel::open(Gate gate) {
  open_gate_ = gate;
  flush();
}

void Channel::flush() {
  while (needs_room()) {
    Waiting& next = backlog_.front();
    if (!send_packets(next.header, next.body, next.sent, next.attached) || mute_)
      return;
    backlog_bytes_ -= next.weight();
    backlog_frames_ -= next.is_frame() ? 1 : 0;
    backlog_.pop_front();
  }
}

bool Channel::is_full() const {
  return backlog_bytes_ >= max_backlog_bytes;
}

bool Channel::is_congested() const {
  return is_full() || backlog_.size() - backlog_frames_ >= max_backlog_messages;
}

bool Channel::send_packets(wire::Header header, wire::ByteView body, size_t& sent, int attached) {
  do {
    const size_t size = std::min(body.size() - sent, max_packet_size - sizeof(wire::Header));
    const bool last = sent + size == body.size();
    wire::Header part = header;
    part.flags |= last ? 0U : wire::Header::more;
    Sent outcome = Sent::peer_closed;
    try {
      outcome = send_packet(fd(), {reinterpret_cast<const uint8_t*>(&part), sizeof part},
                            body.subspan(sent, size), last ? attached : -1);
    } catch (const Error& error) {
      failure_ = error;
    }
    if (outcome == Sent::socket_full)
      return false;
    if (outcome == Sent::peer_closed) {
      stop_sending();
      return true;
    }
    sent += size;
  } while (sent < body.size());
  return true;
}

void Channel::stop_sending() {
  mute_ = true;
  backlog_.clear();
  backlog_bytes_ = backlog_frames_ = 0;
}

void Channel::check_packet(const Packet& packet) {
  if (packet.truncated)
    throw Error(Errc::protocol, "an oversized packet");
  if (packet.extra_fds)
    throw Error(Errc::protocol, "a stray file descriptor");
  if (packet.lost_fd)
    throw Error(Errc::system, "cannot receive a memory pool: ", describe_errno(EMFILE));
}

}  // namespace cudaipc
