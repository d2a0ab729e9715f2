// SPDX-License-Identifier: LGPL-2.1-or-later
// Writes a few pixels of one column of a batch.
#pragma once

#include "filters.h"

// NOLINTBEGIN(modernize-avoid-c-arrays,cppcoreguidelines-avoid-c-arrays)
namespace cudaipc::vision {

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

// The rows from `top` on, of the entry `index`.
CUDAIPC_SHARED void store(const Target& target, unsigned index, int x, int top,
                          const Color* colors) {
  const auto plane = static_cast<unsigned long>(target.width) * target.height;
  const unsigned step = target.is_packed ? 3 : 1;
  const unsigned long first =
      3 * plane * index + step * static_cast<unsigned long>(top * target.width + x);
  const unsigned long channel_step = target.is_packed ? 1 : plane;
  const auto store_as = [&](auto* data, const auto& convert) {
    CUDAIPC_UNROLL
    for (int c = 0; c < 3; ++c) {
      auto* column = data + first + c * channel_step;
      // Upwards, so that the last row is written after any that lie beyond it. That needs no
      // branch.
      CUDAIPC_UNROLL
      for (int i = rows_per_thread - 1; i >= 0; --i) {
        const float value = target.is_reversed ? colors[i].channels[2 - c] : colors[i].channels[c];
        column[lesser(i, target.height - 1 - top) * step * static_cast<unsigned>(target.width)] =
            convert((value - target.mean[c]) * target.inverse_std[c]);
      }
    }
  };
  if (target.number == Number::float32)
    store_as(static_cast<float*>(target.data), [](float value) { return value; });
  else if (target.number == Number::uint8)
    store_as(static_cast<unsigned char*>(target.data), [](float value) {
      // NOLINTNEXTLINE(bugprone-incorrect-roundings): it is never negative.
      return static_cast<unsigned char>(value * 255 + 0.5F);
    });
  else if (target.number == Number::float16)
    store_as(static_cast<unsigned short*>(target.data),
             [](float value) { return float16_of(value); });
  else
    store_as(static_cast<unsigned short*>(target.data),
             [](float value) { return static_cast<unsigned short>(rounded(bits_of(value), 16)); });
}

template <bool is_filtered>
CUDAIPC_SHARED void write_column(const Target& target, const Source& source, unsigned index, int x,
                                 int top) {
  Color colors[rows_per_thread] = {};
  const auto sample = [&](const auto& reader) {
    if constexpr (is_filtered)
      sample_filtered(reader, target.is_antialiased, x, top, colors);
    else
      sample_bilinear(reader, x, top, colors);
  };
  const bool is_inside = x >= source.x.start && x < source.x.end;
  if (is_inside && top + rows_per_thread > source.y.start && top < source.y.end) {
    if (source.model == Model::nv12)
      sample(Reader<unsigned char, true>{source});
    else if (source.is_wide)
      sample(Reader<unsigned short, false>{source});
    else
      sample(Reader<unsigned char, false>{source});
  }
  CUDAIPC_UNROLL
  for (int i = 0; i < rows_per_thread; ++i) {
    if (!is_inside || top + i < source.y.start || top + i >= source.y.end)
      colors[i] = {{target.fill, target.fill, target.fill}};
  }
  store(target, index, x, top, colors);
}

}  // namespace cudaipc::vision
// NOLINTEND(modernize-avoid-c-arrays,cppcoreguidelines-avoid-c-arrays)
