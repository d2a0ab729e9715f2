// SPDX-License-Identifier: LGPL-2.1-or-later
// How long after their clock time a producer's frames leave, which its consumers must allow for.
// Plain data.
//
// It rises at once, with some room, and falls only when the frames have been much earlier for a
// while, because each change makes the pipelines downstream work out their latency again.
#pragma once

#include <algorithm>
#include <utility>

#include "stream/events.h"

namespace cudaipc {

class LatencyMeter {
 public:
  // A frame that came with the latency `before` leaves `age` after its clock time, and has spent
  // `own_delay` of that in this process. All in nanoseconds.
  void note_frame(uint64_t before, int64_t age, int64_t own_delay, int64_t now) {
    const auto least = static_cast<int64_t>(std::min<uint64_t>(before, INT64_MAX / 8));
    const bool is_off_the_clock = age - own_delay > least + far;
    const int64_t added = is_off_the_clock ? own_delay : age - least;
    const int64_t needed = least + (added > slack ? added : 0);
    const int64_t with_room = needed + (needed - least) / 4;
    if (least > latency_ || needed > latency_ + slack)
      latency_ = with_room;
    peak_ = std::max(peak_, with_room);
    if (now < period_end_)
      return;
    if (peak_ < latency_ - latency_ / 4)
      latency_ = peak_;
    peak_ = with_room;
    period_end_ = now + period;
  }

  uint64_t latency() const { return static_cast<uint64_t>(latency_); }

 private:
  static constexpr int64_t slack = 10'000'000;  // A source's processing deadline covers this.
  static constexpr int64_t far = 2'000'000'000;
  static constexpr int64_t period = 2'000'000'000;

  int64_t latency_ = 0;
  int64_t peak_ = 0;  // In this period.
  int64_t period_end_ = 0;
};

}  // namespace cudaipc
