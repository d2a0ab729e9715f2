// SPDX-License-Identifier: LGPL-2.1-or-later
// Tells from the last frames' arrivals when the next one is due. Plain data.
#pragma once

#include <array>
#include <optional>

#include "os/clock.h"

namespace cudaipc {

class Cadence {
 public:
  void note_arrival(Time time);
  // Nothing until a few frames have come. One late frame or one gap does not move it.
  std::optional<Time> next_arrival() const;

 private:
  // The arrival `age` frames before the last.
  Time arrival(size_t age) const { return arrivals_.at((count_ - 1 - age) % arrivals_.size()); }

  std::array<Time, 10> arrivals_{};
  size_t count_ = 0;
};

}  // namespace cudaipc
