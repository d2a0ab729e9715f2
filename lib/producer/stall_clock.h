// SPDX-License-Identifier: LGPL-2.1-or-later
// How long a lossless consumer has kept the publisher waiting with no sign of life. Plain data.
#pragma once

#include <algorithm>
#include <optional>

#include "os/clock.h"
#include "producer/plan.h"

namespace cudaipc {

class StallClock {
 public:
  // A timeout of zero waits for ever.
  explicit StallClock(Duration timeout) : timeout_(timeout) {}
  void set_timeout(Duration timeout) { timeout_ = timeout; }

  bool is_running() const { return blocks_since_.has_value(); }
  // Starts it if need be, and returns when the consumer counts as stalled.
  Time run(Time now, Obstacle obstacle) {
    obstacle_ = obstacle;
    blocks_since_ = blocks_since_.value_or(now);
    return deadline_after(timeout_, *blocks_since_);
  }
  void stop() { blocks_since_.reset(); }
  // An event needs no place in the window, so room for one says nothing about that.
  void note_room_in_backlog() {
    if (obstacle_ == Obstacle::backlog_is_full)
      stop();
  }

  // For the wait for its backlog at the end of the stream, which began at `start`.
  void note_life(Time now) { last_life_ = now; }
  Time drains_until(Time start) const {
    return deadline_after(timeout_, std::max(start, last_life_));
  }

 private:
  Duration timeout_;
  std::optional<Time> blocks_since_;
  Obstacle obstacle_ = Obstacle::none;
  Time last_life_;
};

}  // namespace cudaipc
