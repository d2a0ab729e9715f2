// SPDX-License-Identifier: LGPL-2.1-or-later
// timestamp-mode=original: the producer's timestamps, in a segment that starts running time at the
// first frame, and after a break goes on from where it was.
#pragma once

#include "source/timeline.h"

namespace cudaipc::gst {

class OriginalTimeline : public Timeline {
 public:
  explicit OriginalTimeline(GstElement* source) : Timeline(source, TimestampMode::original) {}

  Times place(const Arrival& arrival) override;

 private:
  void begin_segment() override;
  void anchor(const Arrival& arrival, const Span& span, std::optional<int64_t> origin);

  bool has_started_ = false;
};

}  // namespace cudaipc::gst
