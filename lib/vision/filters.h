// SPDX-License-Identifier: LGPL-2.1-or-later
// The two ways to resize. Each makes a few rows of one column, from `top` on.
#pragma once

#include "reader.h"

// NOLINTBEGIN(modernize-avoid-c-arrays,cppcoreguidelines-avoid-c-arrays)
namespace cudaipc::vision {

// Mixes the four nearest samples, as OpenCV does.
template <class Reader>
CUDAIPC_SHARED void sample_bilinear(const Reader& read, int x, int top, Color* colors) {
  const Source& s = read.source;
  const float column = position_of(s.x, x);
  const Pair across = pair_at(column, s.x.first, s.x.last);
  const Pair chroma_across = chroma_pair_at(s.x, column);
  CUDAIPC_UNROLL
  for (int i = 0; i < rows_per_thread; ++i) {
    const float row = position_of(s.y, top + i);
    colors[i] = read.color(read.interpolate(0, across, pair_at(row, s.y.first, s.y.last)),
                           chroma_across, chroma_pair_at(s.y, row));
  }
}

struct Triangle {
  float radius;
  float slope;

  CUDAIPC_SHARED static Triangle along(const Axis& axis, bool is_antialiased) {
    const float radius = is_antialiased ? greater(greater(axis.scale, -axis.scale), 1.0F) : 1.0F;
    return {radius, 1 / radius};
  }
  CUDAIPC_SHARED int first_under(const Axis& axis, float centre) const {
    return clamp(static_cast<int>(greater(centre - radius + 1, 0.0F)), axis.first, axis.last);
  }
  CUDAIPC_SHARED int last_under(const Axis& axis, float centre) const {
    return clamp(static_cast<int>(__builtin_ceilf(centre + radius)) - 1, axis.first, axis.last);
  }
  CUDAIPC_SHARED float weight(int sample, float centre) const {
    return saturated(fused(__builtin_fabsf(static_cast<float>(sample) - centre), -slope, 1));
  }
};

struct Sum {
  Color color;
  float weight;

  CUDAIPC_SHARED void add(const Color& more, float its_weight) {
    weight += its_weight;
    CUDAIPC_UNROLL
    for (int c = 0; c < 3; ++c)
      color.channels[c] = fused(its_weight, more.channels[c], color.channels[c]);
  }
  CUDAIPC_SHARED Color over(float total) const {
    const float share = 1 / greater(total, 1e-9F);
    return {{color.channels[0] * share, color.channels[1] * share, color.channels[2] * share}};
  }
};

// The pixels of a row that lie under one triangle.
struct Span {
  Triangle triangle;
  float centre;
  int left;
  int right;

  template <class Reader>
  CUDAIPC_SHARED Sum of_row(const Reader& read, int y) const {
    const Source& s = read.source;
    const Pair chroma_row = chroma_pair_of(s.y, y);
    Sum sum{};
    CUDAIPC_KEEP_LOOP
    for (int x = left; x <= right; ++x) {
      const float sample = read.at(0, y * s.y.pitches[0] + x * s.x.pitches[0]);
      sum.add(read.color(sample, chroma_pair_of(s.x, x), chroma_row), triangle.weight(x, centre));
    }
    return sum;
  }

  // The same, faster, by taking the two pixels of a chroma sample together.
  CUDAIPC_SHARED Sum of_row(const Reader<unsigned char, true>& read, int y) const {
    const Source& s = read.source;
    const Pair rows = chroma_pair_of(s.y, y).times(s.y.pitches[1]);
    struct Chroma {
      float u, v;
    };
    const auto chroma_in = [&](int cell) {
      const unsigned at = clamp(cell, s.x.first >> 1, s.x.last >> 1) * s.x.pitches[1];
      const unsigned low = load<unsigned short>(s.components[1] + (rows.low + at));
      const unsigned high = load<unsigned short>(s.components[1] + (rows.high + at));
      const auto mix = [&](unsigned one, unsigned other) {
        return fused(static_cast<float>(other), rows.weight,
                     fused(static_cast<float>(one), 1 - rows.weight, -s.chroma_zero));
      };
      return Chroma{mix(low & 0xffU, high & 0xffU), mix(low >> 8U, high >> 8U)};
    };
    const float phase = static_cast<float>(s.x.chroma_phase) * 0.125F;
    const unsigned row = y * s.y.pitches[0];
    Chroma here = chroma_in(left >> 1);
    Chroma before = s.x.chroma_phase == 0 ? here : chroma_in((left >> 1) - 1);
    Sum sum{};
    const auto add = [&](int x, const Chroma& other, float share) {
      const int inside = clamp(x, left, right);
      const float first =
          fused(read.at(0, row + inside * s.x.pitches[0]), s.gain, -s.zero * s.gain);
      const float u = fused(other.u - here.u, share, here.u);
      const float v = fused(other.v - here.v, share, here.v);
      sum.add({{saturated(fused(s.red_by_v, v, first)),
                saturated(fused(s.green_by_v, v, fused(s.green_by_u, u, first))),
                saturated(fused(s.blue_by_u, u, first))}},
              inside == x ? triangle.weight(x, centre) : 0);
    };
    CUDAIPC_KEEP_LOOP
    for (int cell = left >> 1; cell <= right >> 1; ++cell) {
      const Chroma next = chroma_in(cell + 1);
      add(2 * cell, before, phase);
      add(2 * cell + 1, next, 0.5F - phase);
      before = here;
      here = next;
    }
    return sum;
  }
};

// Converts each pixel under a triangle, and mixes those. Antialiased, the triangle is as wide as
// the picture is shrunk, as torchvision's is.
template <class Reader>
CUDAIPC_SHARED void sample_filtered(const Reader& read, bool is_antialiased, int x, int top,
                                    Color* colors) {
  const Source& s = read.source;
  const auto centre_of = [](const Axis& axis, int index) {
    return clamp(position_of(axis, index), static_cast<float>(axis.first) - 0.5F,
                 static_cast<float>(axis.last) + 0.5F);
  };
  const Triangle across = Triangle::along(s.x, is_antialiased);
  const Triangle down = Triangle::along(s.y, is_antialiased);
  const float column = centre_of(s.x, x);
  const Span span{across, column, across.first_under(s.x, column), across.last_under(s.x, column)};
  float centres[rows_per_thread];
  Sum sums[rows_per_thread] = {};
  CUDAIPC_UNROLL
  for (int i = 0; i < rows_per_thread; ++i)
    centres[i] = centre_of(s.y, top + i);

  float row_weight = 0;
  const int last = down.last_under(s.y, greater(centres[0], centres[rows_per_thread - 1]));
  CUDAIPC_KEEP_LOOP
  for (int y = down.first_under(s.y, lesser(centres[0], centres[rows_per_thread - 1])); y <= last;
       ++y) {
    const Sum row = span.of_row(read, y);
    row_weight = row.weight;
    CUDAIPC_UNROLL
    for (int i = 0; i < rows_per_thread; ++i)
      sums[i].add(row.color, down.weight(y, centres[i]));
  }
  CUDAIPC_UNROLL
  for (int i = 0; i < rows_per_thread; ++i)
    colors[i] = sums[i].over(sums[i].weight * row_weight);
}

}  // namespace cudaipc::vision
// NOLINTEND(modernize-avoid-c-arrays,cppcoreguidelines-avoid-c-arrays)
