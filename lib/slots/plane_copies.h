// SPDX-License-Identifier: LGPL-2.1-or-later
// The copies that move a picture from one layout to another, as far as both reach.
#pragma once

#include <algorithm>

#include "memory/device.h"
#include "wire/layout.h"

namespace cudaipc {

inline std::vector<Copy> plane_copies(Pointer to, Backend to_memory, const wire::Layout& to_layout,
                                      Pointer from, Backend from_memory,
                                      const wire::Layout& from_layout) {
  std::vector<Copy> copies;
  for (size_t i = 0; i < to_layout.plane_count; ++i) {
    const wire::Plane& target = to_layout.plane.at(i);
    const wire::Plane& origin = from_layout.plane.at(i);
    copies.push_back({{to + target.offset, target.stride, to_memory},
                      {from + origin.offset, origin.stride, from_memory},
                      std::min(target.row_bytes, origin.row_bytes),
                      std::min(target.rows, origin.rows)});
  }
  return copies;
}

}  // namespace cudaipc
