// SPDX-License-Identifier: LGPL-2.1-or-later
#include "source/timeline.h"

#include <algorithm>
#include <cmath>

#include "source/live_timeline.h"
#include "source/original_timeline.h"
#include "translate/clock_bridge.h"

namespace cudaipc::gst {

[[gnu::hot]] int64_t bounded(double nanoseconds) {
  constexpr double most = 1e17;
  return std::llround(std::clamp(nanoseconds, -most, most));
}

std::unique_ptr<Timeline> Timeline::make(GstElement* source, TimestampMode mode) {
  std::unique_ptr<Timeline> made;
  if (mode == TimestampMode::live)
    made = std::make_unique<LiveTimeline>(source);
  else
    made = std::make_unique<OriginalTimeline>(source);
  made->restart();
  return made;
}

void Timeline::restart() {
  gst_segment_init(&theirs_, GST_FORMAT_TIME);
  flushes_.reset();
  is_anchored_ = false;
  set_latency({});
  begin_segment();
}

bool Timeline::set_segment(const SegmentEvent& event) {
  event.check();
  theirs_ = event.segment;
  // Our stream goes on past a flush, and a segment seek is the producer's own affair.
  theirs_.flags = static_cast<GstSegmentFlags>(
      theirs_.flags & ~(GST_SEGMENT_FLAG_RESET | GST_SEGMENT_FLAG_SEGMENT));
  const std::optional<uint64_t> before = std::exchange(flushes_, event.flushes);
  is_anchored_ &= before == event.flushes;
  begin_segment();
  return before && before != event.flushes;
}

[[gnu::hot]] std::optional<int64_t> Timeline::segment_end() const {
  return running_time_of(theirs_, theirs_.rate > 0 ? theirs_.stop : theirs_.start);
}

[[gnu::hot]] std::optional<Timeline::Span> Timeline::span_of(const Arrival& arrival) const {
  const Times& times = arrival.times;
  const bool has_pts = GST_CLOCK_TIME_IS_VALID(times.pts);
  const std::optional<int64_t> running = running_time_of(theirs_, has_pts ? times.pts : times.dts);
  if (!running)
    return std::nullopt;
  const int64_t duration =
      GST_CLOCK_TIME_IS_VALID(times.duration)
          ? bounded(static_cast<double>(times.duration) / std::abs(theirs_.rate))
          : 0;
  const int64_t start = theirs_.rate > 0 ? *running : *running - duration;
  const int64_t first = bounded(static_cast<double>(theirs_.base));
  const int64_t last = std::max(first, segment_end().value_or(INT64_MAX));
  Span span{*running, duration, std::clamp(start, first, last),
            std::clamp(start + duration, first, last)};
  span.is_clipped = span.start != start || span.end != start + duration;
  span.is_outside = span.is_clipped && span.start == span.end;
  return span;
}

// gst_segment_offset_running_time() gets this wrong for a reverse segment.
GstSegment Timeline::theirs_moved_by(int64_t lead) const {
  GstSegment moved = theirs_;
  if (moved.format != GST_FORMAT_TIME)
    return moved;
  const int64_t base = bounded(static_cast<double>(moved.base)) + lead;
  moved.base = static_cast<guint64>(std::max<int64_t>(base, 0));
  if (base >= 0)
    return moved;

  const double rate = std::abs(moved.rate);
  moved.offset += rate == 1 ? -base : bounded(static_cast<double>(-base) * rate);
  if (moved.rate < 0) {
    // A decoder then drops the frames of its first group that lie before running time zero.
    const guint64 stop = moved.stop != wire::none ? moved.stop : moved.start + moved.duration;
    moved.stop = stop - std::min(std::exchange(moved.offset, 0), stop - moved.start);
    moved.position = moved.stop;
  }
  return moved;
}

}  // namespace cudaipc::gst
