// SPDX-License-Identifier: LGPL-2.1-or-later
#include "wire/layout.h"

#include <algorithm>

#include "wire/limits.h"

namespace cudaipc::wire {

[[gnu::hot]] bool Layout::fits(uint64_t size) const {
  return plane_count <= plane.size() && std::ranges::all_of(planes(), [size](const Plane& p) {
           return p.rows > 0 && p.row_bytes > 0 && p.row_bytes <= p.stride &&
                  p.stride <= INT32_MAX && p.offset <= size &&
                  uint64_t{p.stride} * (p.rows - 1) + p.row_bytes <= size - p.offset;
         });
}

uint64_t Layout::pitch(uint32_t alignment) {
  uint64_t widest = 0;
  for (const Plane& p : planes())
    widest = std::max<uint64_t>(widest, p.row_bytes);
  return pack(alignment, 1, widest);
}

uint64_t Layout::pack(uint32_t alignment, uint32_t plane_alignment, uint64_t least_stride) {
  uint64_t size = 0;
  for (Plane& p : std::span(plane).first(plane_count)) {
    const uint64_t stride = round_up(std::max<uint64_t>(p.row_bytes, least_stride), alignment);
    p.offset = round_up(size, plane_alignment);
    p.stride = static_cast<uint32_t>(stride);
    size = p.offset + stride * p.rows;
    check_frame_size(size);
  }
  return size;
}

}  // namespace cudaipc::wire
