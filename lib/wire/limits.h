// SPDX-License-Identifier: LGPL-2.1-or-later
// The limits that both peers enforce.
#pragma once

#include <chrono>
#include <cstdint>

#include "os/error.h"
#include "os/rounding.h"

namespace cudaipc::wire {

inline constexpr uint64_t mebibyte = uint64_t{1} << 20U;

// Pointer import is reported to misbehave for larger allocations.
inline constexpr uint64_t max_frame_size = 4096 * mebibyte;
inline constexpr uint64_t max_metadata_size = 16 * mebibyte;
inline constexpr uint64_t max_caps_size = mebibyte;
inline constexpr uint64_t max_message_size = 2 * max_metadata_size + mebibyte;
inline constexpr uint64_t max_name_size = 256;
inline constexpr size_t max_pools = 4096;  // That one consumer knows at once.
inline constexpr size_t max_leases = 64;   // Of one pool: one for each hop that it has made.
inline constexpr size_t max_tensors = 16;
inline constexpr size_t max_dimensions = 8;
inline constexpr uint32_t max_window = 64;
// Places that one stage may have passed on, besides those of its window.
inline constexpr uint32_t max_passed_on = 1024;
inline constexpr uint32_t default_video_window = 8;
inline constexpr uint64_t max_frame_interval = 86'400'000'000'000;  // A day.

// A packet is a small payload that shares its slot with others. See Frame::is_packet.
inline constexpr uint64_t max_packet_payload = uint64_t{16} << 10U;
inline constexpr uint64_t max_packet_metadata = 2048;
inline constexpr uint64_t packet_slot_size = uint64_t{256} << 10U;
inline constexpr uint64_t packet_alignment = 256;  // What CUDA and DLPack promise for a buffer.
inline constexpr size_t max_packets_per_slot = packet_slot_size / packet_alignment;

// A consumer that is further behind than this no longer gets the past.
inline std::chrono::nanoseconds time_to_catch_up(std::chrono::nanoseconds history) {
  return 2 * history + std::chrono::seconds(5);
}

inline void check_limit(const char* what, uint64_t size, uint64_t limit, const char* limit_name) {
  if (size > limit)
    throw Error(Errc::limit, what, " of ", size, " bytes exceeds the limit of ", limit_name);
}

inline void check_metadata_size(uint64_t size) {
  check_limit("a frame's metadata", size, max_metadata_size, "16 MiB");
}

inline void check_frame_size(uint64_t size) {
  check_limit("a frame", size, max_frame_size, "4 GiB");
}

}  // namespace cudaipc::wire
