// SPDX-License-Identifier: LGPL-2.1-or-later
// A carrier with no socket and no ring, whose packets a test or a fuzzer reads and writes.
#pragma once

#include <deque>

#include "os/poller.h"
#include "transport/transport.h"

namespace cudaipc::test {

// What a FakeCarrier has sent, and what it is to read.
struct Line {
  template <class Message>
  void say(const Message& message) {
    wire::Writer{input.emplace_back()}(wire::Header{Message::type}, message);
  }

  // The types of the whole messages that were sent since the last call.
  std::vector<int> take_types() {
    std::vector<int> types;
    for (const wire::Bytes& packet : std::exchange(output, {})) {
      if (const auto header = wire::unpack<wire::Header>(packet);
          !(header.flags & wire::Header::more))
        types.push_back(header.type);
    }
    return types;
  }

  size_t room = SIZE_MAX;        // In packets.
  bool has_descriptors = false;  // One comes with each pool and lease.
  std::vector<wire::Bytes> output;
  std::vector<int> attached;
  std::deque<wire::Bytes> input;  // An empty one is the peer's end.
};

template <class... Messages>
std::vector<int> types_of() {
  return {Messages::type...};
}

class FakeCarrier final : public Carrier {
 public:
  explicit FakeCarrier(Line& line) : line_(line) {}

  int fd() const override { return never_ready_.fd(); }
  Sent send(wire::Header header, wire::ByteView body, int attached) override {
    if (line_.room == 0)
      return Sent::full;
    --line_.room;
    wire::Bytes& packet = line_.output.emplace_back(wire::pack(header));
    packet.insert(packet.end(), body.begin(), body.end());
    if (attached >= 0)
      line_.attached.push_back(attached);
    return Sent::yes;
  }
  std::optional<Packet> read() override {
    if (line_.input.empty())
      return std::nullopt;
    last_ = std::move(line_.input.front());
    line_.input.pop_front();
    const bool has_fd = line_.has_descriptors && !last_.empty() &&
                        (last_[0] == wire::Pool::type || last_[0] == wire::Lease::type);
    return Packet{last_, has_fd ? Fd(dup(fd())) : Fd()};
  }
  void end_output() override { line_.room = 0; }

  void greet(wire::Header header, wire::ByteView body) override {
    const size_t room = std::exchange(line_.room, 1);
    send(header, body, -1);
    line_.room = room;
  }
  void join(Fd /*ring*/) override {}
  SharedFd make_bell() override { return nullptr; }
  bool ring_bell() const override { return false; }
  void set_wake(Wake /*wake*/) override {}
  bool has_input() const override { return false; }
  Lookout lookout() const override { return {}; }
  void check_socket() override {}
  short room_event() const override { return POLLOUT; }
  bool has_found_room() const override { return false; }

 private:
  Line& line_;
  Wakeup never_ready_;
  wire::Bytes last_;
};

inline Transport transport_on(Line& line) {
  return Transport(std::make_unique<FakeCarrier>(line));
}

}  // namespace cudaipc::test
