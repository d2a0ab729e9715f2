// SPDX-License-Identifier: LGPL-2.1-or-later
// Tells from the last frames' arrivals when the next one is due. Plain data.
#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <span>

#include "os/clock.h"

namespace cudaipc {

class Cadence {
 public:
  void note_arrival(Time time) { arrivals_.at(count_++ % arrivals_.size()) = time; }
  // Nothing until a few frames have come. One late frame or one gap does not move it.
  std::optional<Time> next_arrival() const {
    std::array<Time, 3> guesses;
    if (count_ <= guesses.size())
      return std::nullopt;
    std::array<Duration, std::tuple_size_v<decltype(arrivals_)> - 1> gaps{};
    const size_t known = std::min(count_ - 1, gaps.size());
    for (size_t age = 0; age < known; ++age)
      gaps.at(age) = arrival(age) - arrival(age + 1);
    const Duration period = median(std::span(gaps).first(known));

    // A paced producer's next frame is on time even if the last one was late.
    for (size_t age = 0; age < guesses.size(); ++age)
      guesses.at(age) = arrival(age) + period * (age + 1);
    const Time guess = median(std::span<Time>(guesses));
    // After a gap or a stall the older arrivals mislead.
    return guess > arrival(0) + period / 2 ? guess : arrival(0) + period;
  }

 private:
  template <class T>
  static T median(std::span<T> values) {
    const auto middle = values.begin() + std::ssize(values) / 2;
    std::ranges::nth_element(values, middle);
    return *middle;
  }

  // The arrival `age` frames before the last.
  Time arrival(size_t age) const { return arrivals_.at((count_ - 1 - age) % arrivals_.size()); }

  std::array<Time, 10> arrivals_{};
  size_t count_ = 0;
};

}  // namespace cudaipc
