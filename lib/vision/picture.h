// SPDX-License-Identifier: LGPL-2.1-or-later
// A picture, as the code that samples it or paints on it needs to know it.
#pragma once

#include <optional>

#include "memory/device.h"
#include "stream/kind.h"

namespace cudaipc::vision {

// In pixels.
struct Box {
  int64_t x = 0;
  int64_t y = 0;
  int64_t width = 0;
  int64_t height = 0;

  // What of it lies in a picture of this size, which may be nothing.
  Box within(int64_t most_width, int64_t most_height) const {
    const int64_t left = std::clamp<int64_t>(x, 0, most_width);
    const int64_t top = std::clamp<int64_t>(y, 0, most_height);
    return {left, top, std::clamp(x + width, left, most_width) - left,
            std::clamp(y + height, top, most_height) - top};
  }
  bool is_empty() const { return width <= 0 || height <= 0; }
};

// Of the frame's layout: what its crop meta says, or else its stream. A single field has half the
// rows.
Box visible_part(const wire::Stream& stream, const wire::Frame& frame);

struct Picture {
  // Throws for a frame that is no picture of a known format. `use` is for the error.
  static Picture of(const FrameKind& kind, const wire::Frame& frame, Pointer data,
                    const Box& visible, const char* use);

  // Regions count from the corner of the visible part, in the rows of both fields.
  int64_t fields() const { return kind.stream.scan == wire::Stream::Scan::alternate ? 2 : 1; }
  Box rows_of(const Box& region) const {
    const int64_t top = region.y / fields();
    return {region.x, top, region.width,
            (region.y + region.height + fields() - 1) / fields() - top};
  }

  const FrameKind& kind;
  std::array<Rows, 4> planes{};  // Of the whole layout.
  Box visible;
  Box whole;  // All that the planes have.
  uint32_t buffer_flags = 0;
};

// How a format's samples stand for colours.
struct Levels {
  explicit Levels(const FrameKind& kind);

  float zero;  // Of Y, or of R, G and B.
  float span;
  float chroma_zero;
  float chroma_span;
  float most;
  float red = 0;  // The weights of these in Y.
  float blue = 0;
};

}  // namespace cudaipc::vision
