// SPDX-License-Identifier: LGPL-2.1-or-later
// One ordered stream of messages each way. It hides how they travel: they are split into packets
// for a carrier, and kept in a backlog while they cannot go.
#pragma once

#include <algorithm>
#include <memory>
#include <optional>

#include "transport/backlog.h"
#include "transport/ring_carrier.h"

namespace cudaipc {

// Not thread-safe, and never blocks.
class Transport {
 public:
  using Role = RingCarrier::Role;
  enum class Input { drained, more, closed };

  explicit Transport(std::unique_ptr<Carrier> carrier) : carrier_(std::move(carrier)) {}
  Transport(Fd socket, Role role)
      : Transport(std::make_unique<RingCarrier>(std::move(socket), role)) {}

  int fd() const { return carrier_->fd(); }

  // The handshake; see Carrier. A greeting is the first that a side sends.
  template <class Message>
  void greet(const Message& message) {
    carrier_->greet({Message::type}, wire::pack(message));
  }
  void join(Fd ring) { carrier_->join(std::move(ring)); }

  // These never throw. A message that cannot be sent or kept ends the output; see take_failure().
  template <class Message>
  void send(const Message& message, const SharedFd& attached = nullptr) try {
    scratch_.clear();
    wire::Writer{scratch_}(message);
    send({Message::type}, scratch_, attached, 0);
    if (scratch_.capacity() > max_packet_size)
      scratch_ = wire::Bytes();
  } catch (const std::bad_alloc& error) {
    give_up(error);
  }
  [[gnu::hot]] void send(wire::Header header, wire::ByteView body, const SharedFd& attached,
                         Gate gate) try {
    size_t sent = 0;
    if (is_mute_ || (backlog_.lets_pass(gate) && send_packets(header, body, sent, attached.get())))
      return;
    backlog_.push({header, {body.begin(), body.end()}, sent, attached, gate});
  } catch (const std::bad_alloc& error) {
    give_up(error);
  }

  // Gives up the backlog to say one last thing, if the carrier has room for it. Either way the peer
  // then reads the end of its input, and it is no new failure.
  template <class Message>
  void send_last(const Message& message) {
    stop_sending();
    is_mute_ = false;
    std::optional<Error> earlier = take_failure();
    send(message);
    failure_ = std::move(earlier);
    end_output();
  }
  void end_output() {
    stop_sending();
    carrier_->end_output();
  }

  void stop_sending() {
    is_mute_ = true;
    backlog_.clear();
  }

  void open(Gate gate) {
    backlog_.open(gate);
    flush();
  }

  void remove_gates() { backlog_.remove_gates(); }
  void flush() {
    while (Backlog::Message* next = backlog_.next()) {
      if (!send_packets(next->header, next->body, next->sent, next->attached.get()) || is_mute_)
        return;
      backlog_.pop();
    }
  }

  const Backlog& backlog() const { return backlog_; }
  bool is_flushed() const { return backlog_.empty(); }
  bool needs_room() const { return backlog_.has_next(); }
  // What to poll fd() for, if anything, before the next flush().
  short room_event() const { return needs_room() ? carrier_->room_event() : short{0}; }
  // Whether to flush() whatever fd() shows, since another thread may have taken the news of room.
  bool has_found_room() const { return needs_room() && carrier_->has_found_room(); }
  // Its backlog waits for GPU work, and not for the peer.
  bool is_gated() const { return !backlog_.empty() && !backlog_.has_next(); }
  // Whether the backlog stays within its bounds with one more message of this size. If not, send
  // only what is small and cannot be dropped.
  bool has_room(size_t size) const { return backlog_.fits(size) && !backlog_.is_crowded(); }
  // Nothing waits, and nothing has gone wrong.
  bool is_quiet() const { return backlog_.empty() && !failure_; }
  // Why sending has stopped, once. A peer that has closed is no failure; receive() reports that.
  std::optional<Error> take_failure() { return std::exchange(failure_, std::nullopt); }

  void offer_bell() {
    if (const SharedFd ear = carrier_->make_bell())
      send(wire::Ear{}, ear);
  }

  // See Carrier.
  bool ring_bell() const { return carrier_->ring_bell(); }
  void set_wake(Wake wake) { carrier_->set_wake(wake); }
  bool has_input() const { return carrier_->has_input(); }
  Lookout lookout() const { return carrier_->lookout(); }
  void check_socket() { carrier_->check_socket(); }

  // Reads one batch and calls handle(message, fd) for each message.
  template <class Message, class Handler>
  Input receive(wire::Decoder<Message>& decoder, const Handler& handle) {
    return read([&](Packet& packet) {
      if (std::optional<Message> message = decoder.feed(packet.bytes))
        std::visit([&](auto& body) { handle(body, packet.fd); }, *message);
      if (packet.fd)
        throw Error(Errc::protocol, "a stray file descriptor");
    });
  }
  // Reads one batch and ignores it, for a peer whose messages we can no longer follow.
  Input skip_input() {
    return read([](Packet&) {});
  }

 private:
  template <class Use>
  Input read(const Use& use) {
    constexpr int batch = 16;
    for (int i = 0; i < batch; ++i) {
      std::optional<Packet> packet = carrier_->read();
      if (!packet)
        return has_input() ? Input::more : Input::drained;
      if (packet->bytes.empty())
        return Input::closed;
      use(*packet);
    }
    return Input::more;
  }
  // Advances `sent`. False if the carrier filled up first.
  [[gnu::hot]] bool send_packets(wire::Header header, wire::ByteView body, size_t& sent,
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

  void give_up(const std::exception& error) {
    stop_sending();
    failure_ = Error::from(error);
  }

  std::unique_ptr<Carrier> carrier_;
  wire::Bytes scratch_;
  Backlog backlog_;
  bool is_mute_ = false;
  std::optional<Error> failure_;
};

}  // namespace cudaipc
