// SPDX-License-Identifier: LGPL-2.1-or-later
// Waking a thread takes longer than making a frame ready to send. So a consumer's bell can ring as
// that work begins, and the frame is in its ring by the time it looks.
#pragma once

#include <optional>

#include "os/clock.h"

namespace cudaipc {

// Says when that is worth it. A consumer that finds nothing has been woken twice.
class HeadStart {
 public:
  // Work on a frame begins, or goes on. True if the bell should ring now.
  bool begin(Time now) {
    if (began_ || now < last_frame_ + shortest_pause)
      return false;
    began_ = now;
    return was_quick_;
  }

  // `is_sent` is false for a frame that still waits for the GPU.
  void end(Time now, bool is_sent) {
    was_quick_ = is_sent && began_ && now < *began_ + longest_work;
    began_.reset();
    last_frame_ = now;
  }

 private:
  // With frames any closer, the caches stay warm and the work is over at once.
  static constexpr Duration shortest_pause = std::chrono::microseconds(500);
  // A little more than a slow machine takes to wake a thread.
  static constexpr Duration longest_work = std::chrono::microseconds(200);

  std::optional<Time> began_;
  Time last_frame_;
  bool was_quick_ = false;
};

}  // namespace cudaipc
