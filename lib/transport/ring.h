// SPDX-License-Identifier: LGPL-2.1-or-later
// The bytes of a ring: packets in shared memory, each after a small header. docs/protocol.md has
// the layout.
#pragma once

#include <span>

#include "os/shared_memory.h"
#include "os/socket.h"
#include "transport/ring_cursors.h"
#include "wire/codec.h"

namespace cudaipc {

using RingWord = std::atomic<uint32_t>;

// One side's memory: its head, and then the ring that it writes.
class Ring {
 public:
  using Head = RingHead<RingWord>;

  struct Record {
    uint32_t checksum = 0;  // Of its position too, which tells it from the previous lap's.
    uint16_t size = 0;      // Of the packet that follows.
    uint16_t has_fd = 0;    // 1 if the packet's descriptor has gone ahead, by the socket.
  };

  static constexpr uint32_t least_capacity = 2 * max_packet_size;
  static constexpr uint32_t most_capacity = uint32_t{1} << 20U;

  // `capacity` is a power of two within the limits above. Sets `memfd`, for the peer.
  static Ring create(const char* name, uint32_t capacity, Fd& memfd);
  // Throws Errc::protocol unless it is a ring.
  static Ring of_peer(const Fd& memfd);

  // The bytes that a packet takes in a ring.
  static constexpr uint32_t room_for(size_t size) {
    return static_cast<uint32_t>((sizeof(Record) + size + 7) / 8 * 8);
  }

  Head* head() const { return reinterpret_cast<Head*>(mapping_.at(0)); }
  uint32_t capacity() const { return static_cast<uint32_t>(mapping_.size() - sizeof(Head)); }

  // In our own ring, which has room.
  void put(uint64_t position, wire::Header header, wire::ByteView body, bool has_fd) const;

  // Copies the packet at `position` out of the peer's ring, of which `unread` bytes are ours to
  // read from there. Throws Errc::protocol if it is none.
  Record take(uint64_t position, uint32_t unread, std::span<uint8_t, max_packet_size> packet) const;

 private:
  explicit Ring(Mapping mapping) : mapping_(std::move(mapping)) { mapping_.touch(); }

  // The one or two stretches of memory that hold `size` bytes from `position` on.
  std::array<std::span<uint8_t>, 2> stretches(uint64_t position, size_t size) const;
  void copy_in(uint64_t position, const void* from, size_t size) const;
  void copy_out(uint64_t position, void* to, size_t size) const;

  Mapping mapping_;
};

}  // namespace cudaipc
