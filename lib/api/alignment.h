// SPDX-License-Identifier: LGPL-2.1-or-later
// Which of many streams' frames belong together in time.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

namespace cudaipc::api {

struct Candidate {
  int64_t time = 0;
  size_t stream = 0;
};

// Sorts them, and returns the stretch of at most `span` that has a frame of the stream `anchor`,
// and of the most others. Of those it is the newest. There must be a frame of `anchor`.
inline std::span<const Candidate> best_group(std::vector<Candidate>& all, size_t streams,
                                             size_t anchor, int64_t span) {
  std::ranges::sort(all, {}, &Candidate::time);
  std::vector<unsigned> frames_of(streams);
  size_t present = 0;
  size_t most = 0;
  std::span<const Candidate> best;
  for (auto first = all.begin(), end = all.begin(); end != all.end();) {
    present += frames_of[end->stream]++ == 0 ? 1 : 0;
    for (const int64_t last = end++->time; last - first->time > span; ++first)
      present -= --frames_of[first->stream] == 0 ? 1 : 0;
    if (frames_of[anchor] > 0 && present >= most) {
      most = present;
      best = {first, end};
    }
  }
  return best;
}

}  // namespace cudaipc::api
