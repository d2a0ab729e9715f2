// SPDX-License-Identifier: LGPL-2.1-or-later
// Chooses evenly spaced frames for a consumer with a max-rate. Plain data.

#pragma once

#include <algorithm>
#include <optional>
#include <utility>

#include "os/clock.h"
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

class FrameThinner {
 public:
  // With an interval of 0 it wants every frame.
  explicit FrameThinner(uint64_t interval = 0) : interval_(static_cast<int64_t>(interval)) {}

  // The time by which a frame is judged.
  static int64_t time_of(const wire::Frame& frame) {
    return frame.clock_time != wire::no_clock_time ? frame.clock_time : monotonic_ns();
  }

  bool wants(const wire::Frame& frame, int64_t time) const {
    if (interval_ == 0)
      return true;
    if (frame.dependent)
      return false;
    // The frame that is nearest to its turn gets it, so that jitter does not change the choice.
    const int64_t slack = std::clamp<int64_t>(time - last_time_, 0, interval_) / 2;
    return !due_ || time + slack >= *due_ || time < *due_ - 2 * interval_;
  }

  // Moves on past a frame, and returns whether it is wanted.
  bool pass(const wire::Frame& frame, int64_t time) {
    if (interval_ == 0)
      return true;
    const bool is_wanted = wants(frame, time);
    last_time_ = time;
    if (is_wanted) {
      // After a pause or a seek the turns start afresh.
      const bool is_in_step = due_ && std::abs(time - *due_) <= interval_ / 2;
      due_ = (is_in_step ? *due_ : time) + interval_;
    } else {
      ++left_out_.frames;
      left_out_.is_a_gap |= frame.dependent || (frame.buffer_flags & wire::buffer_flag::header);
    }
    return is_wanted;
  }

  // For a frame that came before the consumer's first turn. False if it wants every frame.
  bool leave_out() {
    if (interval_ == 0)
      return false;
    due_.reset();
    ++left_out_.frames;
    left_out_.is_a_gap = true;
    return true;
  }

  // Since the last call.
  wire::LeftOut take_left_out() { return std::exchange(left_out_, {}); }

 private:
  int64_t interval_;
  int64_t last_time_ = 0;
  std::optional<int64_t> due_;
  wire::LeftOut left_out_;
};

}  // namespace cudaipc
