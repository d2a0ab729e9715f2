// SPDX-License-Identifier: LGPL-2.1-or-later
// Relates a pipeline's running time to CLOCK_MONOTONIC, which both ends of a link share whatever
// clocks their pipelines use.
#pragma once

#include <gst/gst.h>

#include <optional>

namespace cudaipc::gst {

class ClockBridge {
 public:
  // The monotonic time at which the element's running time was zero. It stays the same from call
  // to call unless the pipeline has paused or the clocks have drifted, so stamps do not jitter.
  int64_t origin(GstElement* element);

 private:
  int64_t measure(GstElement* element);

  std::optional<int64_t> origin_;
  // What origin_ was measured with, and until when it may be used without measuring again.
  const GstClock* clock_ = nullptr;
  GstClockTimeDiff base_time_ = 0;
  int64_t good_until_ = 0;
};

// Signed, since a DTS may lie before the start. Nothing if there is no such time.
std::optional<int64_t> running_time_of(const GstSegment& segment, GstClockTime timestamp);

}  // namespace cudaipc::gst
