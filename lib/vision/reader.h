// SPDX-License-Identifier: LGPL-2.1-or-later
// The colour of a picture at a place between its samples.
#pragma once

#include "job.h"
#include "shared.h"

// NOLINTBEGIN(modernize-avoid-c-arrays,cppcoreguidelines-avoid-c-arrays)
namespace cudaipc::vision {

struct Color {
  float channels[3];
};

// Two neighbouring samples as offsets in a plane, and the weight of the second.
struct Pair {
  unsigned low;
  unsigned high;
  float weight;

  CUDAIPC_SHARED Pair times(unsigned pitch) const { return {low * pitch, high * pitch, weight}; }
};

CUDAIPC_SHARED float between(float low, float high, float weight) {
  return low + (high - low) * weight;
}

CUDAIPC_SHARED float position_of(const Axis& axis, int index) {
  return static_cast<float>(index) * axis.scale + axis.offset;
}

CUDAIPC_SHARED Pair pair_at(float position, int first, int last) {
  const float inside = clamp(position, static_cast<float>(first), static_cast<float>(last));
  const int whole = static_cast<int>(inside);
  // A float cannot hold every column of a huge picture.
  const int low = lesser(whole, last);
  return {static_cast<unsigned>(low), static_cast<unsigned>(lesser(low + 1, last)),
          inside - static_cast<float>(whole)};
}

CUDAIPC_SHARED Pair chroma_pair_at(const Axis& axis, float position) {
  const float share = axis.chroma_shift == 0 ? 1.0F : axis.chroma_shift == 1 ? 0.5F : 0.25F;
  return pair_at(position * share - static_cast<float>(axis.chroma_phase) * 0.125F,
                 axis.first >> axis.chroma_shift, axis.last >> axis.chroma_shift);
}

// The same for a whole sample, which may be of a field. There the chroma lies a quarter of the way
// between two of the top field's rows, and three quarters between the bottom one's.
CUDAIPC_SHARED Pair chroma_pair_of(const Axis& axis, int sample) {
  if (!axis.is_interlaced)
    return chroma_pair_at(axis, static_cast<float>(sample));
  const unsigned field = static_cast<unsigned>(sample) & 1U;
  const int last = axis.last >> 1;
  const Pair rows = pair_at(static_cast<float>(sample >> 1) * 0.5F - (field != 0 ? 0.375F : 0.125F),
                            axis.first >> 2, greater(last - static_cast<int>(field), 0) >> 1);
  const auto in_frame = [&](unsigned row) {
    return lesser(2 * row + field, static_cast<unsigned>(last));
  };
  return {in_frame(rows.low), in_frame(rows.high), rows.weight};
}

// Reads a source along the output's axes. A frame has less than 4 GiB, so offsets have 32 bits.
template <class Sample, bool is_nv12>
struct Reader {
  const Source& source;

  CUDAIPC_SHARED float at(int component, unsigned offset) const {
    return static_cast<float>(load<Sample>(source.components[component] + offset));
  }

  CUDAIPC_SHARED float interpolate(int component, Pair x, Pair y) const {
    x = x.times(source.x.pitches[component]);
    y = y.times(source.y.pitches[component]);
    return between(between(at(component, y.low + x.low), at(component, y.low + x.high), x.weight),
                   between(at(component, y.high + x.low), at(component, y.high + x.high), x.weight),
                   y.weight);
  }

  // From the first component's value, and the place of the others.
  CUDAIPC_SHARED Color color(float sample, Pair x, Pair y) const {
    const Source& s = source;
    const float first = (sample - s.zero) * s.gain;
    float u = 0;
    float v = 0;
    if constexpr (is_nv12) {
      x = x.times(s.x.pitches[1]);
      y = y.times(s.y.pitches[1]);
      const unsigned both[] = {load<unsigned short>(s.components[1] + (y.low + x.low)),
                               load<unsigned short>(s.components[1] + (y.low + x.high)),
                               load<unsigned short>(s.components[1] + (y.high + x.low)),
                               load<unsigned short>(s.components[1] + (y.high + x.high))};
      const auto mix = [&](unsigned shift) {
        const auto of = [&](int i) { return static_cast<float>(both[i] >> shift & 0xffU); };
        return between(between(of(0), of(1), x.weight), between(of(2), of(3), x.weight), y.weight);
      };
      u = mix(0);
      v = mix(8);
    } else {
      if (s.model == Model::grey)
        return {{saturated(first), saturated(first), saturated(first)}};
      u = interpolate(1, x, y);
      v = interpolate(2, x, y);
      if (s.model == Model::rgb)
        return {
            {saturated(first), saturated((u - s.zero) * s.gain), saturated((v - s.zero) * s.gain)}};
    }
    u -= s.chroma_zero;
    v -= s.chroma_zero;
    return {{saturated(first + s.red_by_v * v),
             saturated(first + s.green_by_u * u + s.green_by_v * v),
             saturated(first + s.blue_by_u * u)}};
  }
};

}  // namespace cudaipc::vision
// NOLINTEND(modernize-avoid-c-arrays,cppcoreguidelines-avoid-c-arrays)
