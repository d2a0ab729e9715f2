// SPDX-License-Identifier: LGPL-2.1-or-later
// A connected SOCK_SEQPACKET socket. Nothing here blocks or raises SIGPIPE.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>

#include "os/address.h"
#include "os/fd.h"

namespace cudaipc {

inline constexpr size_t max_packet_size = size_t{16} << 10U;

using PacketBuffer = std::array<uint8_t, max_packet_size>;

struct Packet {
  std::span<const uint8_t> bytes;  // Empty once the peer has closed.
  Fd fd;
};

// The next packet, if one is waiting. Throws for one that is too long or has several descriptors.
std::optional<Packet> receive_packet(int socket, PacketBuffer& buffer);

enum class Sent { yes, full, peer_closed };

// Sends `head` and `body` as one packet, with `fd` unless it is negative.
Sent send_packet(int socket, std::span<const uint8_t> head, std::span<const uint8_t> body, int fd);

Fd make_socket();

// Connects, or returns no descriptor and sets `absence` to why nobody answers yet. Throws for what
// waiting will not mend.
Fd try_connect(const Address& address, std::string& absence);

uid_t peer_uid(int socket);

}  // namespace cudaipc
