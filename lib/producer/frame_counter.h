// SPDX-License-Identifier: LGPL-2.1-or-later
// Numbers an output's frames, and measures their rate. Plain data.
#pragma once

#include "os/clock.h"
#include "wire/messages.h"

namespace cudaipc {

class FrameCounter {
 public:
  wire::Sequence last() const { return sequence_; }

  void count(Time now) {
    last_frame_ = now;
    ++sequence_;
    if (sequence_ > 1 && now - period_start_ < period)
      return;
    if (sequence_ > 1)
      rate_ = rate_in_this_period(now);
    period_start_ = now;
    period_base_ = sequence_;
  }

  void describe(wire::Status& status, Time now) const {
    status.frames = sequence_;
    if (sequence_ == 0)
      return;
    status.last_frame_age_ns = static_cast<uint64_t>(Duration(now - last_frame_).count());
    // The last full period's rate, unless there is none yet or the frames have stopped.
    const bool is_current = rate_ > 0 && now - period_start_ < 2 * period;
    status.frames_per_second = is_current ? rate_ : rate_in_this_period(now);
  }

 private:
  static constexpr Duration period = std::chrono::seconds(1);

  double rate_in_this_period(Time now) const {
    return static_cast<double>(sequence_ - period_base_) /
           seconds(std::max<Duration>(now - period_start_, Duration(1)));
  }

  wire::Sequence sequence_ = 0;
  Time last_frame_;
  Time period_start_;
  wire::Sequence period_base_ = 0;
  double rate_ = 0;
};

}  // namespace cudaipc
