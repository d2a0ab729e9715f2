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
  explicit Mock(Fd socket) : transport_(std::move(socket)) {}

  template <class Message>
  void send(const Message& message, const SharedFd& fd = nullptr) {
    transport_.send(message, fd);
    EVENTUALLY(transport_.flush(), transport_.is_flushed());
  }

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
    is_closed_ = transport_.receive(inbox_, decoder_, [this](auto& message, Fd& fd) {
      if (keeps_lease_ && message.type == wire::Lease::type)
        lease_ = std::move(fd);
      arrived_.emplace_back(std::move(message));
      fd = {};
    }) == Transport::Input::closed;
  }

  Transport transport_;
  Inbox inbox_;
  wire::Decoder<Incoming> decoder_;
  std::deque<Incoming> arrived_;
  bool is_closed_ = false;
  bool keeps_lease_ = false;
  Fd lease_;
};

// A consumer of protocol 1 is refused any other type, so call this before the producer starts.
inline void use_memory_pools() {
  g_setenv("CUDAIPC_POOL_TYPE", "mempool", TRUE);
}

class MockConsumer : public Mock<wire::ToConsumer> {
 public:
  MockConsumer() : Mock(connect()) {}

  void join(const wire::Hello& hello = {}) {
    send(hello);
    expect<wire::Welcome>();
  }

  // For one that is not let in.
  std::optional<wire::Refusal> try_joining() {
    send(wire::Hello{});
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
  explicit MockProducer(const SocketFile& listener) : Mock(accept_from(listener)) {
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
