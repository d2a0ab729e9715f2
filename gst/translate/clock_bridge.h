// SPDX-License-Identifier: LGPL-2.1-or-later
// Relates a pipeline's running time to CLOCK_MONOTONIC, which both ends of a link share whatever
// clocks their pipelines use.
#pragma once

#include <gst/gst.h>

#include <cstdlib>
#include <optional>
#include "common/ref.h"
#include "os/clock.h"

namespace cudaipc::gst {

inline constexpr int64_t tolerance = 50 * GST_USECOND;
// The system clocks cannot drift apart by that much in this time. Any other clock may stop.
inline constexpr int64_t steady_for = 50 * GST_MSECOND;
// Sums of a few times below this cannot overflow. It is 36 years.
inline constexpr uint64_t longest_time = INT64_MAX / 8;

class ClockBridge {
 public:
  // The monotonic time at which the element's running time was zero. It stays the same from call
  // to call unless the pipeline has paused or the clocks have drifted, so stamps do not jitter.
  [[gnu::hot]] int64_t origin(GstElement* element) {
    static const GType system_clock_type = GST_TYPE_SYSTEM_CLOCK;
    GST_OBJECT_LOCK(element);
    const GstClock* clock = element->clock;
    const GstClockTimeDiff base_time = element->base_time;
    const bool is_steady = clock && G_OBJECT_TYPE(clock) == system_clock_type;
    GST_OBJECT_UNLOCK(element);

    const int64_t now = monotonic_ns();
    if (clock == clock_ && base_time == base_time_ && now < good_until_)
      return *origin_;
    clock_ = clock;
    base_time_ = base_time;
    good_until_ = is_steady ? now + steady_for : 0;
    return measure(element);
  }

 private:
  int64_t measure(GstElement* element) {
    const Ref<GstClock> clock(gst_element_get_clock(element));
    if (!clock) {
      origin_ = origin_.value_or(monotonic_ns());
      return *origin_;
    }

    const GstClockTime base = gst_element_get_base_time(element);
    // A reading during which this thread was preempted is taken again.
    for (int attempts = 3;;) {
      const int64_t before = monotonic_ns();
      const auto running = static_cast<int64_t>(gst_clock_get_time(clock.get()) - base);
      if (origin_ && std::abs(before - running - *origin_) <= tolerance)
        return *origin_;
      const int64_t took = monotonic_ns() - before;
      if (took <= tolerance || --attempts == 0) {
        origin_ = before + took / 2 - running;
        return *origin_;
      }
    }
  }

  std::optional<int64_t> origin_;
  // What origin_ was measured with, and until when it may be used without measuring again.
  const GstClock* clock_ = nullptr;
  GstClockTimeDiff base_time_ = 0;
  int64_t good_until_ = 0;
};

// Signed, since a DTS may lie before the start. Nothing if there is no such time.
[[gnu::hot]] inline std::optional<int64_t> running_time_of(const GstSegment& segment,
                                                           GstClockTime timestamp) {
  if (segment.format != GST_FORMAT_TIME || !GST_CLOCK_TIME_IS_VALID(timestamp))
    return std::nullopt;
  guint64 magnitude = 0;
  const int sign =
      gst_segment_to_running_time_full(&segment, GST_FORMAT_TIME, timestamp, &magnitude);
  if (sign == 0 || magnitude > longest_time)
    return std::nullopt;
  return sign * static_cast<int64_t>(magnitude);
}

}  // namespace cudaipc::gst
