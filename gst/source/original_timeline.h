// SPDX-License-Identifier: LGPL-2.1-or-later
// timestamp-mode=original: the producer's timestamps, in a segment that starts running time at the
// first frame, and after a break in a file goes on from where it was.
#pragma once

#include <algorithm>
#include "source/timeline.h"

namespace cudaipc::gst {

class OriginalTimeline : public Timeline {
 public:
  explicit OriginalTimeline(GstElement* source) : Timeline(source, TimestampMode::original) {}

  Times place(const Arrival& arrival) override {
    const std::optional<Span> span = span_of(arrival);
    if (!span)
      return arrival.times;
    std::optional<int64_t> origin;
    if (arrival.clock_time != wire::no_clock_time) {
      origin = arrival.clock_time - span->running;
      shift_.follow_origin(*origin);
    }
    if (!is_anchored_)
      anchor(arrival, *span, origin);
    if (!is_settled_ || lead_ != shift_.get()) {
      lead_ = shift_.get();
      begin_segment();
    }
    if (origin && !arrival.is_gap)
      clock_lead_ = arrival.is_live ? std::optional(lead_ - *origin) : std::nullopt;
    end_ = std::max(end_, std::max(span->end, span->start + 1) + lead_);
    return arrival.times;
  }

 private:
  // How far a stream may push the others forward to keep its offset from them.
  static constexpr int64_t longest_jump = 5 * GST_SECOND;

  void begin_segment() override {
    is_settled_ = is_anchored_;
    ours_ = theirs_moved_by(is_anchored_ ? lead_ : end_);
  }

  void anchor(const Arrival& arrival, const Span& span, std::optional<int64_t> origin) {
    // In reverse, the first buffer of a group is the last to be shown.
    const int64_t first = is_reversed_code() && !arrival.follows_drop
                              ? bounded(static_cast<double>(theirs_.base))
                              : span.start;
    const int64_t least = end_ - first;
    // A camera's outage lasts as long here as it did on the clock.
    const int64_t own =
        origin && clock_lead_ && arrival.is_live ? std::max(least, *origin + *clock_lead_) : least;
    const bool is_first = !std::exchange(has_started_, true);
    shift_.align({.origin = origin,
                  .follows_clock = paced_,
                  .own = own,
                  .lowest = is_first && !paced_ ? INT64_MIN : own - longest_jump,
                  .least = least});
    if (is_first)
      shift_.await_others();
    is_anchored_ = true;
  }

  bool has_started_ = false;
  std::optional<int64_t> clock_lead_;  // Our running time less the clock time, for a live stream.
};

}  // namespace cudaipc::gst
