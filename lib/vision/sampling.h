// SPDX-License-Identifier: LGPL-2.1-or-later
// One pixel of a batch, from a picture. The GPU's kernel and the host both run this, and with no
// fused multiply-add they give the same bits.
//
// It includes nothing, so that clang compiles it for the GPU with no Toolkit. After a change, run
// tools/make-ptx.

#pragma once

#ifdef __CUDA__
#define CUDAIPC_SHARED __attribute__((device, always_inline)) inline
#else
#define CUDAIPC_SHARED [[gnu::always_inline]] inline
#endif

// NOLINTBEGIN(modernize-avoid-c-arrays,cppcoreguidelines-avoid-c-arrays)
namespace cudaipc::vision {

enum class Model : unsigned char { yuv, rgb, grey };
enum class Number : int { float16, bfloat16, float32 };

// How the output's columns, or its rows, fall on a picture. Samples lie at whole numbers.
struct Axis {
  float scale;
  float offset;
  int first;  // The samples that may be read.
  int last;
  unsigned short start;  // The output that is not padding.
  unsigned short end;
  unsigned char chroma_shift;
  bool is_chroma_centred;
};

// One picture, or a part of one. Its components are Y, U and V, or R, G and B.
struct Source {
  const unsigned char* components[3];
  unsigned strides[3];
  unsigned char
      steps[2];  // From one sample to the next: of the first component, and of the others.
  bool is_wide;  // Samples have 16 bits.
  Model model;
  Axis x;
  Axis y;
  // From a sample to 0..1, and for U and V to -0.5..0.5.
  float zero, gain, chroma_zero, chroma_gain;
  float red_by_v, green_by_u, green_by_v, blue_by_u;
};

struct Target {
  void* data;
  int width;
  int height;
  Number number;
  float fill;  // The padding's brightness.
  float mean[3];
  float inverse_std[3];
};

// A kernel's arguments may have 4 KiB. More sources than this go in GPU memory.
inline constexpr int most_inline_sources = 32;

struct InlineJob {
  Target target;
  Source sources[most_inline_sources];
};

struct TableJob {
  Target target;
  const Source* sources;
};

static_assert(sizeof(InlineJob) <= 4096);

inline constexpr int block_width = 32;
inline constexpr int block_height = 4;
inline constexpr int rows_per_thread = 4;

// Two neighbouring samples, and the weight of the second.
struct Pair {
  unsigned low;
  unsigned high;
  float weight;
};

struct Place {
  bool is_inside;
  Pair full;
  Pair chroma;
};

CUDAIPC_SHARED float clamp(float value, float least, float most) {
  const float raised = value > least ? value : least;
  return raised < most ? raised : most;
}

CUDAIPC_SHARED Pair pair_at(float position, int first, int last) {
  const float inside = clamp(position, static_cast<float>(first), static_cast<float>(last));
  const int whole = static_cast<int>(inside);
  // A float cannot hold every column of a huge picture.
  const int low = whole < last ? whole : last;
  return {static_cast<unsigned>(low), static_cast<unsigned>(low < last ? low + 1 : last),
          inside - static_cast<float>(whole)};
}

CUDAIPC_SHARED Place place_of(const Axis& axis, int index) {
  const float position = static_cast<float>(index) * axis.scale + axis.offset;
  const float chroma =
      axis.chroma_shift == 0 ? position : position * 0.5F - (axis.is_chroma_centred ? 0.25F : 0);
  return {index >= axis.start && index < axis.end, pair_at(position, axis.first, axis.last),
          pair_at(chroma, axis.first >> axis.chroma_shift, axis.last >> axis.chroma_shift)};
}

template <class Sample>
CUDAIPC_SHARED float interpolate(const unsigned char* data, unsigned stride, unsigned step,
                                 const Pair& x, const Pair& y) {
  // A frame has less than 4 GiB.
  const auto row_at = [&](unsigned row) {
    const float left = *reinterpret_cast<const Sample*>(data + (row * stride + x.low * step));
    const float right = *reinterpret_cast<const Sample*>(data + (row * stride + x.high * step));
    return left + (right - left) * x.weight;
  };
  const float top = row_at(y.low);
  return top + (row_at(y.high) - top) * y.weight;
}

struct Color {
  float channels[3];
};

template <class Sample>
CUDAIPC_SHARED Color color_at(const Source& s, const Place& x, const Place& y) {
  const float first =
      (interpolate<Sample>(s.components[0], s.strides[0], s.steps[0], x.full, y.full) - s.zero) *
      s.gain;
  if (s.model == Model::grey)
    return {{first, first, first}};
  const auto other = [&](const unsigned char* data, unsigned stride) {
    return (interpolate<Sample>(data, stride, s.steps[1], x.chroma, y.chroma) - s.chroma_zero) *
           s.chroma_gain;
  };
  const float u = other(s.components[1], s.strides[1]);
  const float v = other(s.components[2], s.strides[2]);
  if (s.model == Model::rgb)
    return {{first, u, v}};
  return {{first + s.red_by_v * v, first + s.green_by_u * u + s.green_by_v * v,
           first + s.blue_by_u * u}};
}

CUDAIPC_SHARED unsigned bits_of(float value) {
  return __builtin_bit_cast(unsigned, value);
}

// Drops the lowest bits, to the nearest number and from a tie to the even one.
CUDAIPC_SHARED unsigned rounded(unsigned bits, unsigned dropped) {
  return (bits + (1U << (dropped - 1)) - 1 + (bits >> dropped & 1U)) >> dropped;
}

CUDAIPC_SHARED unsigned short float16_of(float value) {
#ifdef __CUDA__
  unsigned short half = 0;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half) : "f"(value));
  return half;
#else
  const unsigned sign = bits_of(value) >> 16U & 0x8000U;
  const float size = value < 0 ? -value : value;
  if (size >= 65520.0F)
    return static_cast<unsigned short>(sign | 0x7c00U);
  // Below the normal numbers, adding a half leaves the multiples of 2^-24 in the lowest bits.
  const unsigned rest = size < 0x1p-14F ? bits_of(size + 0.5F) - bits_of(0.5F)
                                        : rounded(bits_of(size) - (112U << 23U), 13);
  return static_cast<unsigned short>(sign | rest);
#endif
}

CUDAIPC_SHARED void write_pixel(const Target& target, const Source& source, unsigned index, int x,
                                int y, const Place& column, const Place& row) {
  Color color{{target.fill, target.fill, target.fill}};
  if (column.is_inside && row.is_inside) {
    color = source.is_wide ? color_at<unsigned short>(source, column, row)
                           : color_at<unsigned char>(source, column, row);
  }
  const auto plane = static_cast<unsigned long>(target.width) * target.height;
  unsigned long at = 3 * plane * index + static_cast<unsigned>(y * target.width + x);
  for (int c = 0; c < 3; ++c, at += plane) {
    const float value = (clamp(color.channels[c], 0, 1) - target.mean[c]) * target.inverse_std[c];
    if (target.number == Number::float32) {
      static_cast<float*>(target.data)[at] = value;
    } else {
      static_cast<unsigned short*>(target.data)[at] =
          target.number == Number::float16
              ? float16_of(value)
              : static_cast<unsigned short>(rounded(bits_of(value), 16));
    }
  }
}

}  // namespace cudaipc::vision
// NOLINTEND(modernize-avoid-c-arrays,cppcoreguidelines-avoid-c-arrays)
