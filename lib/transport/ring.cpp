// SPDX-License-Identifier: LGPL-2.1-or-later
#include "transport/ring.h"

#include <algorithm>
#include <bit>

namespace cudaipc {
namespace {

static_assert(RingWord::is_always_lock_free && sizeof(Ring::Head) == 256);

// A stray write into a ring could otherwise turn one frame into another. It stops accidents only.
[[gnu::hot]] uint32_t checksum_of(uint64_t position, Ring::Record record, wire::Header header,
                                  wire::ByteView body) {
  uint64_t sum = position + 1;
  uint64_t sum_of_sums = 0;
  const auto add = [&](uint32_t word) { sum_of_sums += sum += word; };
  add(record.size | uint32_t{record.has_fd} << 16U);
  add(std::bit_cast<uint32_t>(header));
  uint32_t word = 0;
  for (; body.size() >= sizeof word; body = body.subspan(sizeof word)) {
    std::memcpy(&word, body.data(), sizeof word);
    add(word);
  }
  for (const uint8_t byte : body)
    add(byte);
  return static_cast<uint32_t>((sum * 0x9e3779b97f4a7c15 + sum_of_sums * 0xc2b2ae3d27d4eb4f) >>
                               32U);
}

}  // namespace

Ring Ring::create(const char* name, uint32_t capacity, Fd& memfd) {
  const uint64_t size = sizeof(Head) + capacity;
  if (size > largest_memfd())
    throw Error(Errc::limit, "a ring exceeds this process's file size limit (ulimit -f)");
  memfd = make_memfd(name, size);
  reserve(memfd, 0, size);
  return Ring(Mapping::of_own(memfd, size));
}

Ring Ring::of_peer(const Fd& memfd) {
  Mapping mapping = Mapping::of_peer(memfd);
  const uint64_t capacity = mapping.size() - sizeof(Head);
  if (capacity < least_capacity || capacity > most_capacity || !std::has_single_bit(capacity))
    throw Error(Errc::protocol, "a ring of ", mapping.size(), " bytes, which no ring has");
  return Ring(std::move(mapping));
}

std::array<std::span<uint8_t>, 2> Ring::stretches(uint64_t position, size_t size) const {
  uint8_t* start = mapping_.at(sizeof(Head));
  const size_t offset = position & (capacity() - 1);
  const size_t first = std::min(size, capacity() - offset);
  return {{{start + offset, first}, {start, size - first}}};
}

[[gnu::hot]] void Ring::copy_in(uint64_t position, const void* from, size_t size) const {
  const auto* next = static_cast<const uint8_t*>(from);
  for (const std::span<uint8_t> stretch : stretches(position, size)) {
    std::copy_n(next, stretch.size(), stretch.begin());
    next += stretch.size();
  }
}

[[gnu::hot]] void Ring::copy_out(uint64_t position, void* to, size_t size) const {
  auto* next = static_cast<uint8_t*>(to);
  for (const std::span<uint8_t> stretch : stretches(position, size))
    next = std::ranges::copy(stretch, next).out;
}

[[gnu::hot]] void Ring::put(uint64_t position, wire::Header header, wire::ByteView body,
                            bool has_fd) const {
  Record record{.size = static_cast<uint16_t>(sizeof header + body.size()),
                .has_fd = has_fd ? uint16_t{1} : uint16_t{0}};
  record.checksum = checksum_of(position, record, header, body);
  copy_in(position, &record, sizeof record);
  copy_in(position + sizeof record, &header, sizeof header);
  copy_in(position + sizeof record + sizeof header, body.data(), body.size());
}

[[gnu::hot]] Ring::Record Ring::take(uint64_t position, uint32_t unread,
                                     std::span<uint8_t, max_packet_size> packet) const {
  if (unread > capacity())
    throw Error(Errc::protocol, "a position in its ring that is out of range");
  Record record;
  copy_out(position, &record, sizeof record);
  // The peer can write its ring meanwhile, so the compiler must not read from there again.
  std::atomic_signal_fence(std::memory_order_seq_cst);
  if (record.size < sizeof(wire::Header) || record.size > max_packet_size ||
      room_for(record.size) > unread)
    throw Error(Errc::protocol, "garbage in its ring");
  copy_out(position + sizeof record, packet.data(), record.size);
  const wire::ByteView body = packet.first(record.size).subspan(sizeof(wire::Header));
  if (record.checksum != checksum_of(position, record, wire::unpack<wire::Header>(packet), body))
    throw Error(Errc::protocol, "garbage in its ring");
  return record;
}

}  // namespace cudaipc
