// SPDX-License-Identifier: LGPL-2.1-or-later
// Puts the producer's times on this pipeline's timeline. Each timestamp mode has its own class.
#pragma once

#include <gst/gst.h>

#include <memory>
#include <optional>

#include "source/shared_shift.h"
#include "translate/events.h"

namespace cudaipc::gst {

// Only latency() may be called off the source's streaming thread.
class Timeline {
 public:
  struct Times {
    GstClockTime pts = GST_CLOCK_TIME_NONE;
    GstClockTime dts = GST_CLOCK_TIME_NONE;
    GstClockTime duration = GST_CLOCK_TIME_NONE;
  };

  // A frame or a gap.
  struct Arrival {
    Times times;
    int64_t clock_time = wire::no_clock_time;
    int64_t arrived = 0;   // On CLOCK_MONOTONIC.
    bool is_live = false;  // The producer's stream.
    bool follows_drop = false;
    bool is_delta = false;
    bool is_gap = false;
  };

  static std::unique_ptr<Timeline> make(GstElement* source, TimestampMode mode);
  virtual ~Timeline() = default;

  // A new producer. One without GStreamer sends no segment, and gets the default.
  void restart();
  // Returns whether the producer has flushed since its last segment.
  bool set_segment(const SegmentEvent& event);
  virtual void set_latency(const LatencyEvent& event) { paced_ = event.paced; }
  // Raw frames come in the order of their PTS, which compressed ones need not.
  void set_in_order(bool in_order) { in_order_ = in_order; }
  bool is_in_order() const { return in_order_; }

  virtual Times place(const Arrival& arrival) = 0;

  // What downstream should have, given the times placed so far.
  const GstSegment& segment() const { return ours_; }
  // Whether the segment is known before the next frame is placed.
  bool is_settled() const { return is_settled_ || theirs_.format != GST_FORMAT_TIME; }
  // Our running time less the producer's, at the last frame.
  GstClockTimeDiff lead() const { return lead_; }
  // How long after its running time a frame comes.
  virtual GstClockTime latency() const { return 0; }

 protected:
  // Where a frame lies in the producer's running time.
  struct Span {
    int64_t running;   // Of its PTS, or else its DTS.
    int64_t duration;  // 0 if it has none.
    int64_t start;     // These two are clipped to the segment.
    int64_t end;
    bool is_outside;  // It is decoded, and not shown.
    bool is_clipped;  // A part or all of it is outside.
  };

  Timeline(GstElement* source, TimestampMode mode) : shift_(source, mode) {}

  std::optional<Span> span_of(const Arrival& arrival) const;
  std::optional<int64_t> segment_end() const;
  // A decoder puts these in order, and needs the producer's own segment for that.
  bool is_reversed_code() const { return theirs_.rate < 0 && !in_order_; }
  // The producer's segment, with its running time moved.
  GstSegment theirs_moved_by(int64_t lead) const;
  virtual void begin_segment() = 0;

  SharedShift shift_;
  GstSegment theirs_{};
  GstSegment ours_{};
  bool paced_ = true;
  bool in_order_ = false;
  bool is_anchored_ = false;  // A time has been placed since the last break.
  bool is_settled_ = false;
  GstClockTimeDiff lead_ = 0;
  int64_t end_ = 0;  // The running time at which what we have placed ends.

 private:
  std::optional<uint64_t> flushes_;
};

// Keeps a peer's nonsense from overflowing our sums.
int64_t bounded(double nanoseconds);

}  // namespace cudaipc::gst
