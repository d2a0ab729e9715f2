// SPDX-License-Identifier: LGPL-2.1-or-later
// Picks a stream's frames for one max-rate: the nearest to each point of a grid on the shared
// clock. It begins with one frame off the grid, so that a first consumer need not wait. Plain data.
#pragma once

#include <algorithm>
#include <optional>

#include "wire/messages.h"

namespace cudaipc {

// Hello::frame_interval for a max-rate. Throws for one that is not a rate.
inline uint64_t frame_interval_for(double max_rate) {
  if (max_rate == 0)
    return 0;
  if (!(max_rate > 0 && 1e9 / max_rate <= static_cast<double>(wire::max_frame_interval))) {
    throw Error(Errc::invalid, "max-rate is ", max_rate,
                "; give frames a second, at least one a day, or 0 for all of them");
  }
  return static_cast<uint64_t>(1e9 / max_rate);
}

class RateGrid {
 public:
  explicit RateGrid(uint64_t interval) : interval_(static_cast<int64_t>(interval)) {}

  bool has_begun() const { return due_.has_value(); }

  bool picks(const wire::Frame& frame, int64_t time) const {
    if (frame.dependent || !due_)
      return !frame.dependent;
    const bool has_gone_back = time < *due_ - 2 * interval_;
    return reach_of(time) >= *due_ || has_gone_back;
  }

  // Moves on past a frame.
  void pass(const wire::Frame& frame, int64_t time) {
    if (!picks(frame, time)) {
      last_time_ = time;
      return;
    }
    // The first point is a whole interval after a frame that is off the grid.
    const int64_t point = point_before(due_ ? reach_of(time) : time + interval_ - 1);
    lean_ = due_ ? std::clamp(time - point, -step_to(time) / 8, step_to(time) / 8) : 0;
    due_ = point + interval_;
    last_time_ = time;
  }

 private:
  int64_t step_to(int64_t time) const {
    return std::clamp<int64_t>(time - last_time_, 0, interval_);
  }
  // A frame stands for the points up to halfway to the next.
  int64_t reach_of(int64_t time) const { return time + step_to(time) / 2 - lean_; }
  int64_t point_before(int64_t time) const {
    return time - (time % interval_ + interval_) % interval_;
  }

  int64_t interval_;
  int64_t last_time_ = 0;
  std::optional<int64_t> due_;
  // Where two frames are about equally near, the same side wins as last time. Otherwise jitter
  // would make the spacing uneven.
  int64_t lean_ = 0;
};

}  // namespace cudaipc
