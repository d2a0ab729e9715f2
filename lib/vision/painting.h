// SPDX-License-Identifier: LGPL-2.1-or-later
// Copies a part of a row of a picture, and paints shapes on it.
#pragma once

#include "shared.h"

// NOLINTBEGIN(modernize-avoid-c-arrays,cppcoreguidelines-avoid-c-arrays)
namespace cudaipc::vision {

// The colours of boxes come first.
inline constexpr int box_colors = 8;
inline constexpr int hiding_color = box_colors;
inline constexpr int text_color = box_colors + 1;
inline constexpr int all_colors = box_colors + 2;

// A rectangle of pixels.
struct Shape {
  const unsigned char* text;  // Null, or how much each pixel has of the text's colour.
  short left, top, right, bottom;
  unsigned char border;  // 0 fills it.
  unsigned char color;
};

struct PaintedPlane {
  const unsigned char* from;  // Null if it has been copied.
  unsigned char* to;
  unsigned from_stride;
  unsigned to_stride;
  int row_bytes;
  int rows;
  unsigned char column_shift;
  unsigned char row_shift;
  unsigned char channels;
  unsigned char sample_shift;  // 1 for samples of 16 bits.
  unsigned short colors[all_colors][4];
};

// A kernel's arguments may have 4 KiB. More shapes take several launches.
inline constexpr int shapes_per_job = 144;

struct PaintJob {
  PaintedPlane planes[4];
  int shape_count;
  Shape shapes[shapes_per_job];
};

static_assert(sizeof(PaintJob) <= 4096);

// A thread has so many bytes of one row.
inline constexpr int bytes_per_thread = 16;
inline constexpr int paint_block_width = 32;
inline constexpr int paint_block_height = 4;

// From the byte `first` of the row to `end`. A shape covers every chroma sample that it touches.
CUDAIPC_SHARED void paint(const PaintedPlane& plane, const Shape& shape, int row, int first,
                          int end) {
  const int top = row << plane.row_shift;
  const int bottom = (row + 1) << plane.row_shift;
  if (bottom <= shape.top || top >= shape.bottom)
    return;
  const int shift = plane.column_shift;
  const int round_up = (1 << shift) - 1;
  const int channels = plane.channels;
  const int start = greater(first >> plane.sample_shift, (shape.left >> shift) * channels);
  const int stop =
      lesser(end >> plane.sample_shift, ((shape.right + round_up) >> shift) * channels);
  const bool is_hollow =
      shape.border > 0 && top >= shape.top + shape.border && bottom <= shape.bottom - shape.border;
  const int hole = is_hollow ? ((shape.left + shape.border + round_up) >> shift) * channels : 0;
  const int hole_end = is_hollow ? ((shape.right - shape.border) >> shift) * channels : 0;
  unsigned char* samples = plane.to + static_cast<unsigned long>(row) * plane.to_stride;
  CUDAIPC_KEEP_LOOP
  for (int i = start; i < stop; ++i) {
    if (i >= hole && i < hole_end) {
      i = hole_end - 1;
      continue;
    }
    const int column = channels == 1 ? i : channels == 2 ? i >> 1 : channels == 3 ? i / 3 : i >> 2;
    const int channel = i - column * channels;
    int value = plane.colors[shape.color][channel];
    if (shape.text) {
      const int at = greater(top - shape.top, 0) * (shape.right - shape.left) +
                     greater((column << shift) - shape.left, 0);
      value += (plane.colors[text_color][channel] - value) *
               static_cast<int>(load<unsigned char>(shape.text + at)) / 255;
    }
    if (plane.sample_shift > 0)
      reinterpret_cast<unsigned short*>(samples)[i] = static_cast<unsigned short>(value);
    else
      samples[i] = static_cast<unsigned char>(value);
  }
}

}  // namespace cudaipc::vision
// NOLINTEND(modernize-avoid-c-arrays,cppcoreguidelines-avoid-c-arrays)
