// SPDX-License-Identifier: LGPL-2.1-or-later
// Where the planes of a picture lie in a slot.
#pragma once

#include <array>
#include <cstdint>
#include <span>

namespace cudaipc::wire {

struct Plane {
  uint64_t offset = 0;
  uint32_t stride = 0;
  uint32_t row_bytes = 0;  // Of pixels, without padding.
  uint32_t rows = 0;

  static void fields(auto& self, auto& io) {
    io(self.offset, self.stride, self.row_bytes, self.rows);
  }
  bool operator==(const Plane&) const = default;
};

struct Layout {
  uint32_t width = 0;
  uint32_t height = 0;
  uint8_t plane_count = 0;  // 0 for opaque bytes.
  std::array<Plane, 4> plane{};

  std::span<const Plane> planes() const { return {plane.data(), plane_count}; }

  // Whether every row lies inside `size` bytes.
  bool fits(uint64_t size) const;

  // Puts the planes one after another with one stride for all, a multiple of `alignment`, as
  // gstreamer-cuda does. Returns the size. Throws beyond the frame limit.
  uint64_t pitch(uint32_t alignment);
  // The same, with a stride of its own for each, and each starting at a multiple of
  // `plane_alignment`.
  uint64_t pack(uint32_t alignment, uint32_t plane_alignment = 1, uint64_t least_stride = 0);

  static void fields(auto& self, auto& io) {
    io(self.width, self.height, self.plane_count, self.plane);
  }
  bool operator==(const Layout&) const = default;
};

}  // namespace cudaipc::wire
