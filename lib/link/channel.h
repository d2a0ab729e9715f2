// SPDX-License-Identifier: LGPL-2.1-or-later
// Messages over one socket: split into packets, and kept in a backlog while they cannot go.
#pragma once

#include <deque>
#include <optional>

#include "os/socket.h"
#include "wire/codec.h"

namespace cudaipc {

// Not thread-safe, and never blocks.
class Channel {
 public:
  // A message waits, and all behind it, until its gate is open. Gates open in rising order.
  using Gate = uint64_t;

  enum class Input { drained, more, closed };

  explicit Channel(Fd socket) : socket_(std::move(socket)) {}

  int fd() const { return socket_.get(); }

  // Of the messages that are sent from now on.
  void set_version(wire::Version version) { version_ = version; }
  wire::Version version() const { return version_; }

  // `attached` must stay open until the message has left the backlog.
  template <class Message>
  void send(const Message& message, int attached = -1) {
    wire::encode(message, version_, scratch_);
    send(wire::header_of<Message>(), scratch_, attached, 0);
  }
  void send(wire::Header header, wire::ByteView body, int attached, Gate gate);

  // Gives up the backlog to say one last thing, if the socket has room for it. Either way the peer
  // then reads the end of its input.
  template <class Message>
  void send_last(const Message& message) {
    stop_sending();
    mute_ = false;
    send(message);
    stop_sending();
    shutdown(fd(), SHUT_WR);
  }

  void stop_sending();
  void open(Gate gate);
  void flush();

  bool is_flushed() const { return backlog_.empty(); }
  // Whether to poll for POLLOUT.
  bool needs_room() const { return !backlog_.empty() && backlog_.front().gate <= open_gate_; }
  // The backlog is at its bound in bytes: send only what cannot be dropped.
  bool is_full() const;
  // It is full, or has so many messages other than frames that the peer has stopped reading.
  bool is_congested() const;
  // Why sending has stopped, once. A peer that has closed is no failure; receive() reports that.
  std::optional<Error> take_failure() { return std::exchange(failure_, std::nullopt); }

  // Reads one batch and calls handle(message, fd) for each message.
  template <class Message, class Handler>
  Input receive(Inbox& inbox, wire::Decoder<Message>& decoder, const Handler& handle) {
    struct Discard {
      Inbox& inbox;
      ~Discard() { inbox.discard(); }
    } const discard{inbox};

    const std::span<Packet> packets = inbox.read(fd());
    for (Packet& packet : packets) {
      if (packet.bytes.empty())
        return Input::closed;
      check_packet(packet);
      if (std::optional<Message> message = decoder.feed(packet.bytes))
        std::visit([&](auto& body) { handle(body, packet.fd); }, *message);
      if (packet.fd)
        throw Error(Errc::protocol, "a stray file descriptor");
    }
    return packets.size() == Inbox::batch ? Input::more : Input::drained;
  }

 private:
  struct Waiting {
    wire::Header header;
    wire::Bytes body;
    size_t sent;
    int attached;
    Gate gate;

    bool is_frame() const { return header.type == wire::Frame::type; }
    size_t weight() const { return sizeof(Waiting) + body.size(); }
  };

  static void check_packet(const Packet& packet);
  // Advances `sent`. False if the socket filled up first.
  bool send_packets(wire::Header header, wire::ByteView body, size_t& sent, int attached);

  Fd socket_;
  wire::Version version_ = 1;
  wire::Bytes scratch_;
  std::deque<Waiting> backlog_;
  size_t backlog_bytes_ = 0;
  size_t backlog_frames_ = 0;
  Gate open_gate_ = 0;
  bool mute_ = false;
  std::optional<Error> failure_;
};

}  // namespace cudaipc
