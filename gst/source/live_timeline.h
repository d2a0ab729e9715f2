// SPDX-License-Identifier: LGPL-2.1-or-later
// timestamp-mode=live: a timestamp is the moment of the producer's, on this pipeline's clock.
//
// Two things are added to that moment where it would not do. The pipeline's head start makes room
// for frames that were captured before it started. The stream's shift mends times that run
// backwards, or that have nothing to do with the clock.
#pragma once

#include <atomic>

#include "source/timeline.h"
#include "translate/clock_bridge.h"

namespace cudaipc::gst {

class LiveTimeline : public Timeline {
 public:
  explicit LiveTimeline(GstElement* source)
      : Timeline(source, TimestampMode::live), element_(source) {}

  void set_latency(const LatencyEvent& event) override;
  Times place(const Arrival& arrival) override;
  GstClockTime latency() const override;

 private:
  enum class Break { none, start, reset, drop, pause };

  void begin_segment() override;
  Break break_before(const Arrival& arrival, const Span& span, int64_t time);
  void make_head_start(const Arrival& arrival, int64_t origin);
  void anchor(Break kind, const Arrival& arrival, const Span& span, int64_t time, int64_t origin);
  Times stamp(const Arrival& arrival, const Span& span);
  void derive_segment();

  GstElement* element_;
  ClockBridge clock_;
  GstClockTime base_time_ = 0;
  std::atomic<int64_t> their_latency_{0};
  std::atomic<int64_t> early_by_{0};  // The part of their latency that the shift has used up.

  int64_t clock_lead_ = 0;  // lead_, without the head start and the shift.
  int64_t floor_ = 0;       // No PTS may be lower.
  int64_t highest_pts_ = -1;
  int64_t last_dts_ = INT64_MIN;
  GstClockTime last_their_dts_ = GST_CLOCK_TIME_NONE;
  int64_t last_clock_time_ = wire::no_clock_time;
  int64_t furthest_ = 0;  // In the producer's running time and in decoding order.

  // The segment has the producer's bounds, so that downstream clips as it would have.
  bool is_bounded_ = false;
  int64_t pre_roll_room_ = 0;  // Added to timestamps, for pre-roll from before running time zero.
};

}  // namespace cudaipc::gst
