// SPDX-License-Identifier: LGPL-2.1-or-later
// Peers that speak the protocol by hand, to break it.
#pragma once

#include <optional>

#include "check/check.h"
#include "os/socket_file.h"
#include "transport/transport.h"

namespace cudaipc::test {

template <class Incoming>
class Mock {
 public:
  Mock(Fd socket, Transport::Role role) : transport_(std::move(socket), role) {}

  // With its ring, through which all later messages go.
  template <class Message>
  void greet(const Message& message) {
    transport_.greet(message);
  }
  bool has_greeted() const { return static_cast<bool>(transport_.lookout()); }

  template <class Message>
  void send(const Message& message, const SharedFd& fd = nullptr) {
    transport_.send(message, fd);
    EVENTUALLY(transport_.check_socket(), transport_.flush(), transport_.is_flushed());
  }

  void send_body(uint16_t type, const wire::Bytes& body) {
    transport_.send({type}, body, nullptr, 0);
  }

  // By the socket.
  void send_raw(const wire::Bytes& packet, int fd = -1) {
    EVENTUALLY(send_packet(transport_.fd(), packet, {}, fd) != Sent::full);
  }

  // The next message of this type.
  template <class Message>
  Message expect() {
    for (;;) {
      EVENTUALLY(read(), !arrived_.empty() || is_closed_);
      CHECK(!arrived_.empty());
      const Incoming next = std::move(arrived_.front());
      arrived_.pop_front();
      if (std::holds_alternative<Message>(next))
        return std::get<Message>(next);
    }
  }

  // The message of this type, if one comes before the peer closes.
  template <class Message>
  std::optional<Message> expect_last() {
    expect_close();
    const auto* last = arrived_.empty() ? nullptr : std::get_if<Message>(&arrived_.back());
    return last ? std::optional(*last) : std::nullopt;
  }

  // Call it before anything is read.
  Fd expect_lease() {
    keeps_lease_ = true;
    expect<wire::Lease>();
    return std::move(lease_);
  }

  void expect_close() { EVENTUALLY(read(), is_closed_); }

 private:
  void read() {
    transport_.check_socket();
    is_closed_ = transport_.receive(decoder_, [this](auto& message, Fd& fd) {
      if (message.type == wire::Hello::type || message.type == wire::Welcome::type)
        transport_.join(std::move(fd));
      else if (keeps_lease_ && message.type == wire::Lease::type)
        lease_ = std::move(fd);
      arrived_.emplace_back(std::move(message));
      fd = {};
    }) == Transport::Input::closed;
  }

  Transport transport_;
  wire::Decoder<Incoming> decoder_;
  std::deque<Incoming> arrived_;
  bool is_closed_ = false;
  bool keeps_lease_ = false;
  Fd lease_;
};

class MockConsumer : public Mock<wire::ToConsumer> {
 public:
  MockConsumer() : Mock(connect(), Transport::Role::consumer) {}

  void join(const wire::Hello& hello = {}) {
    greet(hello);
    expect<wire::Welcome>();
  }

  // For one that is not let in.
  std::optional<wire::Refusal> try_joining() {
    greet(wire::Hello{});
    return expect_last<wire::Refusal>();
  }

 private:
  static Fd connect() {
    std::string absence;
    return try_connect(Address(address()), absence);
  }
};

class MockProducer : public Mock<wire::ToProducer> {
 public:
  explicit MockProducer(const SocketFile& listener)
      : Mock(accept_from(listener), Transport::Role::producer) {
    expect<wire::Hello>();
  }

 private:
  static Fd accept_from(const SocketFile& listener) {
    Fd socket;
    EVENTUALLY(static_cast<bool>(socket = Fd(accept(listener.fd(), nullptr, nullptr))));
    return socket;
  }
};

}  // namespace cudaipc::test
