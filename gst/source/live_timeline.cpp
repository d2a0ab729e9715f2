// SPDX-License-Identifier: LGPL-2.1-or-later
#include "source/live_timeline.h"

#include <algorithm>
#include <cmath>

#include "os/clock.h"

namespace cudaipc::gst {
namespace {

constexpr int64_t millisecond = GST_MSECOND;

// A frame that is too early by no more than this is moved up alone, and the rest keep their
// moments.
constexpr int64_t small_overlap = 50 * millisecond;
// With more latency than this left to cover, the head start is made before a frame needs it. Then
// all of the producer's streams have it from their first frame.
constexpr int64_t long_latency = 200 * millisecond;
// A time that is further than this from where it belongs has nothing to do with the clock.
constexpr int64_t far = 2000 * millisecond;
// A smaller step back is a camera correcting its streams against each other, or else reordering.
constexpr int64_t least_reset = 500 * millisecond;
constexpr int64_t least_reset_of_reordered = 1000 * millisecond;
// Moving a bounded segment takes a new one, so it does not follow every tremor of the clock.
constexpr int64_t clock_tremor = 20 * millisecond;

}  // namespace

void LiveTimeline::set_latency(const LatencyEvent& event) {
  Timeline::set_latency(event);
  their_latency_ = bounded(static_cast<double>(event.latency));
  if (paced_ && highest_pts_ < 0 && their_latency_ > long_latency) {
    const int64_t uncovered = their_latency_ - (monotonic_ns() - clock_.origin(element_));
    if (uncovered > long_latency)
      shift_.raise_head_start(uncovered);
  }
}

[[gnu::hot]] GstClockTime LiveTimeline::latency() const {
  return static_cast<GstClockTime>(
      std::max<int64_t>(their_latency_ - shift_.head_start() - early_by_, 0));
}

void LiveTimeline::begin_segment() {
  is_bounded_ = is_settled_ = false;
  pre_roll_room_ = 0;
  derive_segment();
}

void LiveTimeline::derive_segment() {
  if (theirs_.format != GST_FORMAT_TIME || (is_bounded_ && is_reversed_code())) {
    ours_ = theirs_moved_by(lead_);
    return;
  }
  gst_segment_init(&ours_, GST_FORMAT_TIME);
  if (!is_bounded_)
    return;
  const int64_t start = std::max<int64_t>(bounded(static_cast<double>(theirs_.base)) + lead_, 0);
  ours_.base = ours_.time = start;
  ours_.start = ours_.position = start + pre_roll_room_;
  if (const std::optional<int64_t> end = segment_end())
    ours_.stop = std::max(*end + lead_, start) + pre_roll_room_;
}

[[gnu::hot]] Timeline::Times LiveTimeline::place(const Arrival& arrival) {
  if (theirs_.format != GST_FORMAT_TIME)
    return arrival.times;
  const Span span = span_of(arrival).value_or(Span{});
  if (arrival.clock_time == wire::no_clock_time)
    return {.duration = arrival.times.duration};

  // A decoder's output may be clipped where its input is not, and a late segment would reset it.
  const bool was_bounded = is_bounded_;
  is_bounded_ |= span.is_clipped || (!in_order_ && segment_end());
  const int64_t origin = clock_.origin(element_);
  const int64_t clock_lead = arrival.clock_time - span.running - origin;
  shift_.follow_origin(arrival.clock_time - span.running);
  if (!is_anchored_ && highest_pts_ < 0 && paced_ && !span.is_clipped)
    make_head_start(arrival, origin);

  const int64_t time = span.start + clock_lead + shift_.head_start();
  const Break kind = break_before(arrival, span, time);
  if (kind != Break::none)
    anchor(kind, arrival, span, time, origin);
  if (kind != Break::none || !was_bounded || std::abs(clock_lead - clock_lead_) > clock_tremor)
    clock_lead_ = clock_lead;
  lead_ = clock_lead_ + shift_.head_start() + shift_.get();
  is_settled_ = true;

  const Times placed = stamp(arrival, span);
  if (is_bounded_)
    derive_segment();
  return placed;
}

// A frame that is old only because it waited for this pipeline to play gets no head start, since
// that would delay every later frame for good.
void LiveTimeline::make_head_start(const Arrival& arrival, int64_t origin) {
  const int64_t age = arrival.arrived - arrival.clock_time;
  const int64_t needed = age - std::max<int64_t>(arrival.arrived - origin, 0);
  if (needed > small_overlap && age <= their_latency_ + far)
    shift_.raise_head_start(needed);
}

[[gnu::hot]] LiveTimeline::Break LiveTimeline::break_before(const Arrival& arrival,
                                                            const Span& span, int64_t time) {
  const GstClockTime base_time = gst_element_get_base_time(element_);
  const bool has_paused = std::exchange(base_time_, base_time) != base_time;
  const std::optional<int64_t> decoded = running_time_of(theirs_, arrival.times.dts);
  const int64_t order = decoded.value_or(span.running);
  const int64_t step_back = furthest_ - order;
  const bool counts = !arrival.is_gap && !span.is_outside && theirs_.rate > 0;
  const bool was_reset =
      counts && time + shift_.get() < highest_pts_ &&
      (in_order_ || decoded ? step_back > least_reset
                            : step_back > least_reset_of_reordered && !arrival.is_delta);
  if (!is_anchored_ || was_reset || (counts && order > furthest_))
    furthest_ = order;

  if (!std::exchange(is_anchored_, true))
    return Break::start;
  if (was_reset)
    return Break::reset;
  if (has_paused)
    return Break::pause;
  // An unpaced producer runs on while frames are dropped, and downstream would wait out the gap.
  if (!paced_ && arrival.follows_drop && time + shift_.get() > end_ + small_overlap)
    return Break::drop;
  return Break::none;
}

void LiveTimeline::anchor(Break kind, const Arrival& arrival, const Span& span, int64_t time,
                          int64_t origin) {
  const bool is_first = highest_pts_ < 0;
  floor_ = highest_pts_ + 1;
  // Frames that waited out the pause are moved up, and the next are in step again.
  if (kind == Break::pause && paced_)
    return;

  if (is_reversed_code() && !arrival.follows_drop)
    time -= span.start - bounded(static_cast<double>(theirs_.base));
  const int64_t lag = paced_ ? std::max<int64_t>(their_latency_ - shift_.head_start(), 0) : 0;
  const int64_t on_time = monotonic_ns() - origin - lag;
  const int64_t next = std::max(floor_, end_);
  const bool is_stale = arrival.arrived - arrival.clock_time > their_latency_ + far;
  const bool is_off_the_clock =
      kind == Break::reset ||
      (paced_ ? time > on_time + lag + far ||
                    (time < floor_ - small_overlap && (!is_first || is_stale))
              : arrival.follows_drop);

  SharedShift::Request request{.origin = arrival.clock_time - span.running,
                               .leaves_group = kind == Break::reset || kind == Break::drop};
  if (is_off_the_clock)
    request.own = std::max(next, on_time) - time;
  else if (!paced_)
    request.own = std::max<int64_t>(next - time, 0);
  request.lowest = request.own - far;
  request.highest = request.own + (kind == Break::drop ? small_overlap : far);
  // Compressed frames are sent ahead of their PTS, so those after a break often overlap the last.
  if (is_off_the_clock || !paced_ || span.is_clipped || (!in_order_ && !is_first))
    request.least = floor_ - time;
  shift_.align(request);
  early_by_ =
      paced_ && shift_.get() != 0 ? std::clamp<int64_t>(time + shift_.get() - on_time, 0, lag) : 0;
}

[[gnu::hot]] Timeline::Times LiveTimeline::stamp(const Arrival& arrival, const Span& span) {
  const Times& times = arrival.times;
  int64_t time = span.running + lead_;
  if (!span.is_clipped && !is_reversed_code() && time < floor_) {
    // Distinct frames keep distinct times.
    floor_ += arrival.clock_time != last_clock_time_ && floor_ <= highest_pts_ ? 1 : 0;
    time = floor_;
  }
  last_clock_time_ = arrival.clock_time;
  if (!span.is_outside) {
    floor_ = in_order_ ? std::max(floor_, time) : floor_;
    highest_pts_ = std::max({highest_pts_, time, int64_t{0}});
    end_ = std::max(end_, span.is_clipped ? span.end + lead_ : time + span.duration);
  }
  if (is_reversed_code())
    return times;

  const bool has_pts = GST_CLOCK_TIME_IS_VALID(times.pts);
  const bool has_dts = GST_CLOCK_TIME_IS_VALID(times.dts);
  const double delay =
      has_pts && has_dts ? static_cast<double>(GST_CLOCK_DIFF(times.dts, times.pts)) : 0;
  int64_t dts = time - bounded(delay / std::abs(theirs_.rate));
  if (span.is_clipped) {
    pre_roll_room_ = std::max({pre_roll_room_, -time, -dts});
  } else if (has_dts) {
    // A parser takes a repeated DTS for a missing one, and makes up both times.
    const int64_t step = std::exchange(last_their_dts_, times.dts) != times.dts ? 1 : 0;
    dts = last_dts_ = std::max({last_dts_ + step, dts, -pre_roll_room_});
  }

  Times placed;
  if (has_pts || !has_dts)
    placed.pts = static_cast<GstClockTime>(time + pre_roll_room_);
  if (has_dts)
    placed.dts = static_cast<GstClockTime>(dts + pre_roll_room_);
  if (GST_CLOCK_TIME_IS_VALID(times.duration))
    placed.duration = static_cast<GstClockTime>(span.duration);
  return placed;
}

}  // namespace cudaipc::gst
