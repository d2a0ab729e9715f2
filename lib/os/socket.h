// SPDX-License-Identifier: LGPL-2.1-or-later
// A connected SOCK_SEQPACKET socket. Nothing here blocks or raises SIGPIPE.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "os/address.h"
#include "os/fd.h"

namespace cudaipc {

inline constexpr size_t max_packet_size = size_t{16} << 10U;

struct Packet {
  std::span<const uint8_t> bytes;  // Empty once the peer has closed.
  Fd fd;
  bool truncated = false;
  bool extra_fds = false;  // More than one came; the others are closed.
  bool lost_fd = false;    // One was sent, and this process had no room for it.

  // Throws if it has any of those faults.
  void check() const;
};

// Room to read a batch of packets with one system call. One serves any number of sockets.
class Inbox {
 public:
  static constexpr size_t batch = 16;

  Inbox();
  // What is waiting, valid until the next call.
  std::span<Packet> read(int socket, unsigned most = batch);
  // Closes the descriptors that nobody took from the last batch.
  void discard();

  // To make a batch by hand after discard(), write a packet into the next buffer and add it.
  std::span<uint8_t, max_packet_size> next_buffer() { return (*buffers_)[used_]; }
  Packet& add(size_t size) {
    packets_[used_].bytes = next_buffer().first(size);
    return packets_[used_++];
  }
  std::span<Packet> packets() { return {packets_.data(), used_}; }

 private:
  struct Control {
    alignas(cmsghdr) std::array<char, CMSG_SPACE(2 * sizeof(int))> bytes;
  };
  using Buffers = std::array<std::array<uint8_t, max_packet_size>, batch>;

  std::unique_ptr<Buffers> buffers_;
  std::array<Control, batch> controls_{};
  std::array<iovec, batch> vectors_{};
  std::array<mmsghdr, batch> headers_{};
  std::array<Packet, batch> packets_;
  size_t used_ = 0;
};

enum class Sent { yes, full, peer_closed };

// Sends `head` and `body` as one packet, with `fd` unless it is negative.
Sent send_packet(int socket, std::span<const uint8_t> head, std::span<const uint8_t> body, int fd);

Fd make_socket();

// Connects, or returns no descriptor and sets `absence` to why nobody answers yet. Throws for what
// waiting will not mend.
Fd try_connect(const Address& address, std::string& absence);

uid_t peer_uid(int socket);

}  // namespace cudaipc
