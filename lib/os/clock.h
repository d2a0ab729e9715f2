// SPDX-License-Identifier: LGPL-2.1-or-later
// Deadlines and timestamps on CLOCK_MONOTONIC.
#pragma once

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdint>

namespace cudaipc {

using Clock = std::chrono::steady_clock;
using Duration = std::chrono::nanoseconds;
using Time = Clock::time_point;

inline constexpr Time never = Time::max();

// For the timeouts where zero means "wait for ever".
inline Time deadline_after(Duration timeout, Time start = Clock::now()) {
  return timeout <= Duration::zero() || timeout >= never - start ? never : start + timeout;
}

inline double seconds(Duration duration) {
  return std::chrono::duration<double>(duration).count();
}

// For a number that is not negative. One that is too large gives the longest time.
inline Duration from_seconds(double seconds) {
  constexpr double longest = 4e9;
  return seconds < longest
             ? Duration(std::llround(std::max(seconds * 1e9, seconds > 0 ? 1.0 : 0.0)))
             : Duration::max();
}

inline int64_t monotonic_ns() {
  return Duration(Clock::now().time_since_epoch()).count();
}

// CLOCK_REALTIME minus CLOCK_MONOTONIC. It differs between two processes only by the offset of
// their time namespaces.
inline int64_t monotonic_epoch_ns() {
  int64_t epoch = 0;
  int64_t uncertainty = INT64_MAX;
  for (int attempt = 0; attempt < 3; ++attempt) {
    const int64_t before = monotonic_ns();
    const int64_t real = Duration(std::chrono::system_clock::now().time_since_epoch()).count();
    if (const int64_t took = monotonic_ns() - before; took < uncertainty) {
      uncertainty = took;
      epoch = real - before - took / 2;
    }
  }
  return epoch;
}

}  // namespace cudaipc
