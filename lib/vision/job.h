// SPDX-License-Identifier: LGPL-2.1-or-later
// What the kernels of a batch are given.
#pragma once

// NOLINTBEGIN(modernize-avoid-c-arrays,cppcoreguidelines-avoid-c-arrays)
namespace cudaipc::vision {

enum class Model : unsigned char {
  yuv,
  nv12,  // Progressive 4:2:0 of 8 bits, with U and V side by side at even addresses.
  rgb,
  grey,
};
enum class Number : int { float16, bfloat16, float32, uint8 };

// How the output's columns, or its rows, fall on a picture. Samples lie at whole numbers.
struct Axis {
  float scale;  // Negative where the picture is mirrored.
  float offset;
  int first;  // The samples that may be read.
  int last;
  unsigned pitches[3];   // From one sample to the next, for each component.
  unsigned short start;  // The output that is not padding.
  unsigned short end;
  unsigned char chroma_shift;
  unsigned char
      chroma_phase;    // How far the first chroma sample lies in, in eighths of their distance.
  bool is_interlaced;  // Even and odd rows have chroma rows of their own.
};

// One picture, or a part of one. Its components are Y, U and V, or R, G and B.
struct Source {
  const unsigned char* components[3];
  Axis x;
  Axis y;
  float zero, gain;  // From a sample to 0..1.
  float chroma_zero, red_by_v, green_by_u, green_by_v, blue_by_u;
  bool is_wide;  // Samples have 16 bits.
  Model model;
};

struct Target {
  void* data;
  int width;
  int height;
  Number number;
  bool is_packed;    // The channels come last.
  bool is_reversed;  // Blue comes first.
  bool is_antialiased;
  float fill;     // The padding's brightness.
  float mean[3];  // In the output's order.
  float inverse_std[3];
};

// A kernel's arguments may have 4 KiB. More sources take several launches.
inline constexpr int sources_per_job = 31;

struct BatchJob {
  Target target;
  Source sources[sources_per_job];
};

static_assert(sizeof(BatchJob) <= 4096);

// A thread makes a few rows of one column.
inline constexpr int block_width = 128;
inline constexpr int rows_per_thread = 4;

}  // namespace cudaipc::vision
// NOLINTEND(modernize-avoid-c-arrays,cppcoreguidelines-avoid-c-arrays)
