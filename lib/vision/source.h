// SPDX-License-Identifier: LGPL-2.1-or-later
// Where a part of a picture goes in a batch, and how the kernels are to read it.
#pragma once

#include "cudaipc.h"
#include "vision/job.h"
#include "vision/picture.h"

namespace cudaipc::vision {

// A part of a picture, upright and in its true shape, in an entry of a batch.
struct Placement : cudaipc_placement {
  // What lies outside the picture is cut off, which may leave nothing.
  Placement(const Box& wanted, const Picture& picture, const Target& target, cudaipc_fit fit);

  Box from;
};

// From an entry's pixels to its frame's. One in the padding comes to the picture's edge.
std::array<double, 2> point_in_frame(const cudaipc_placement& placement, double x, double y);
// Left, top, right and bottom. Returns whether it touches the picture.
bool move_box_to_frame(const cudaipc_placement& placement, std::array<double, 4>& box);

Source source_for(const Picture& picture, const Placement& placement);

}  // namespace cudaipc::vision
