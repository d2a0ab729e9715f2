// SPDX-License-Identifier: LGPL-2.1-or-later
#include "transport/transport.h"

#include <algorithm>

namespace cudaipc {

[[gnu::hot]] void Transport::send(wire::Header header, wire::ByteView body,
                                  const SharedFd& attached, Gate gate) try {
  size_t sent = 0;
  if (is_mute_ || (backlog_.lets_pass(gate) && send_packets(header, body, sent, attached.get())))
    return;
  backlog_.push({header, {body.begin(), body.end()}, sent, attached, gate});
} catch (const std::bad_alloc& error) {
  give_up(error);
}

void Transport::open(Gate gate) {
  backlog_.open(gate);
  flush();
}

void Transport::flush() {
  while (Backlog::Message* next = backlog_.next()) {
    if (!send_packets(next->header, next->body, next->sent, next->attached.get()) || is_mute_)
      return;
    backlog_.pop();
  }
}

[[gnu::hot]] bool Transport::send_packets(wire::Header header, wire::ByteView body, size_t& sent,
                                          const Fd* attached) try {
  do {
    const size_t size = std::min(body.size() - sent, max_packet_size - sizeof(wire::Header));
    const bool last = sent + size == body.size();
    wire::Header part = header;
    part.flags |= last ? 0U : wire::Header::more;
    const Sent outcome =
        carrier_->send(part, body.subspan(sent, size), last && attached ? attached->get() : -1);
    if (outcome == Sent::full)
      return false;
    if (outcome == Sent::peer_closed) {
      stop_sending();
      return true;
    }
    sent += size;
  } while (sent < body.size());
  return true;
} catch (const Error& error) {
  give_up(error);
  return true;
}

void Transport::stop_sending() {
  is_mute_ = true;
  backlog_.clear();
}

void Transport::give_up(const std::exception& error) {
  stop_sending();
  failure_ = Error::from(error);
}

}  // namespace cudaipc
