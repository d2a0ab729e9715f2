// SPDX-License-Identifier: LGPL-2.1-or-later
// A peer that does anything to its ring and its socket, at any moment. The carrier may only throw a
// protocol error, and until the peer misbehaves it must deliver exactly what was put in.

#include <deque>

#include "fuzz/corpus.h"
#include "transport/ring_carrier.h"

using namespace cudaipc;
using fuzz::require;

namespace {

enum Move : uint8_t { put, put_with_fd, scribble, say, carrier_reads, carrier_sends, wish, moves };

class Game {
 public:
  Game(std::array<int, 2> sockets, RingCarrier::Role role)
      : carrier_(Fd(sockets[0]), role), socket_(sockets[1]) {
    carrier_.greet({}, {});
    carrier_.join(std::move(memfd_));
    require(static_cast<bool>(carrier_.lookout()));
    carrier_.make_bell();
    takes_fds_ = role == RingCarrier::Role::consumer;
  }

  void play(Move move, uint16_t number, wire::ByteView bytes) {
    const size_t size = number % (max_packet_size - sizeof(wire::Header) + 1);
    if (move == put || move == put_with_fd) {
      put_packet(wire::Bytes(size, static_cast<uint8_t>(bytes.size())), move == put_with_fd);
    } else if (move == scribble) {
      const std::span memory(reinterpret_cast<uint8_t*>(ring_.head()),
                             sizeof(Ring::Head) + ring_.capacity());
      const std::span place = memory.subspan(number % memory.size());
      std::copy_n(bytes.begin(), std::min(bytes.size(), place.size()), place.begin());
      is_honest_ = false;
    } else if (move == say) {
      send_packet(socket_.get(), bytes, {}, number % 2 == 0 ? -1 : STDERR_FILENO);
      is_honest_ = false;
    } else if (move == carrier_reads) {
      carrier_.check_socket();
      read();
    } else if (move == carrier_sends) {
      carrier_.send({wire::Release::type}, wire::Bytes(size), -1);
      carrier_.has_found_room();
    } else {
      carrier_.set_wake(static_cast<Wake>(number % 4));
    }
  }

  bool is_honest() const { return is_honest_; }

 private:
  bool knock(int fd) const {
    return send_packet(socket_.get(), wire::pack(wire::knock), {}, fd) == Sent::yes;
  }

  void put_packet(wire::Bytes body, bool has_fd) {
    const uint32_t room = Ring::room_for(sizeof(wire::Header) + body.size());
    is_honest_ &= written_ + room - carrier_.lookout().read <= ring_.capacity();
    is_honest_ &= !has_fd || (knock(STDERR_FILENO) && takes_fds_);
    ring_.put(written_, {}, body, has_fd);
    ring_.head()->written = written_ += room;
    unread_.emplace_back(std::move(body), has_fd);
  }

  void read() {
    while (const std::optional<Packet> packet = carrier_.read()) {
      if (packet->bytes.empty())
        break;
      if (!is_honest_)
        continue;
      require(!unread_.empty() && unread_.front().second == static_cast<bool>(packet->fd) &&
              std::ranges::equal(unread_.front().first, packet->bytes.subspan(4)));
      unread_.pop_front();
    }
    require(!is_honest_ || unread_.empty());
  }

  RingCarrier carrier_;
  Fd socket_;
  Fd memfd_;
  Ring ring_ = Ring::create("fuzz", Ring::least_capacity, memfd_);
  uint32_t written_ = 0;
  std::deque<std::pair<wire::Bytes, bool>> unread_;
  bool takes_fds_ = false;
  bool is_honest_ = true;
};

}  // namespace

extern "C" int LLVMFuzzerInitialize(const int* argc, char*** argv) {
  wire::Bytes seed;
  for (const Move move : {put, put_with_fd, carrier_reads, put, carrier_sends, wish, scribble,
                          carrier_reads, say, carrier_reads})
    wire::Writer{seed}(uint16_t{7}, move, uint16_t{12000}, wire::knock);
  fuzz::sow(*argc, *argv, {seed});
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  std::array<int, 2> sockets{};
  require(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets.data()) == 0);
  Game game(sockets, size % 2 == 0 ? RingCarrier::Role::consumer : RingCarrier::Role::producer);
  try {
    fuzz::for_each_packet({data, size}, [&](wire::ByteView turn) {
      if (turn.size() >= 3) {
        game.play(static_cast<Move>(turn[0] % moves), wire::unpack<uint16_t>(turn.subspan(1)),
                  turn.subspan(3));
      }
    });
  } catch (const Error& error) {
    require(!game.is_honest() && error.code() == Errc::protocol);
  }
  return 0;
}
