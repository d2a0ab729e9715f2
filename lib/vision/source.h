// SPDX-License-Identifier: LGPL-2.1-or-later
// Describes a frame, or a part of it, to the code that samples it.

#pragma once

#include "cudaipc.h"
#include "stream/kind.h"
#include "vision/sampling.h"

namespace cudaipc::vision {

// In pixels.
struct Box {
  int64_t x = 0;
  int64_t y = 0;
  int64_t width = 0;
  int64_t height = 0;
};

enum class Fit { letterbox, stretch };

// A part of a frame, and where it goes in the output.
struct Placement {
  // What lies outside the frame is cut off, which may leave nothing.
  Placement(const Box& wanted, const cudaipc_frame_info& frame, const Target& target, Fit fit);

  Box from;
  Box to;
};

// Throws for a frame that is no picture of a known format.
Source source_for(const FrameKind& kind, const cudaipc_frame_info& frame,
                  const Placement& placement);

}  // namespace cudaipc::vision
