// SPDX-License-Identifier: LGPL-2.1-or-later
// Undoes what GstBaseSrc does to a stream that is not its own. Each item names the versions of
// GStreamer that need it.
#pragma once

#include <gst/base/gstbasesrc.h>

#include <atomic>
#include <optional>

#include "common/ref.h"

namespace cudaipc::gst {

class BaseSrcWorkarounds {
 public:
  // It watches the pad for as long as the element lives.
  explicit BaseSrcWorkarounds(GstBaseSrc* base);
  BaseSrcWorkarounds(const BaseSrcWorkarounds&) = delete;

  // While nothing streams.
  void restart();

  // Every version sends a stream start of its own as soon as its task runs. That one is kept back,
  // for a producer that sends none; a null `event` pushes it.
  void push_stream_start(Ref<GstEvent> event);
  // Every version sends a segment only just before the first buffer, which is too late for the
  // events that come first. So we send it, keep the base class's own the same, and drop its event.
  void push_segment(const GstSegment& segment);
  // Whether a flush has taken the segment from downstream since the last call.
  bool take_flush() { return was_flushed_ && was_flushed_.exchange(false); }
  // Every version fills in a missing PTS or DTS, asked or not. Call this for create()'s buffer.
  void keep_times_of(const GstBuffer* buffer);

  // 1.28 unlocks a live source that pauses, and its task undoes that when it plays again. Both
  // race. If it plays before create() has returned FLUSHING, the task stops for good; and the task
  // may undo the unlock of a flush or a stop, which then hangs. A pause need not end the wait for a
  // frame, so we ignore both calls, and know them by their threads. These wrap the virtual methods.
  GstStateChangeReturn change_state(GstElementClass& parent, GstStateChange transition);
  gboolean post_message(GstElementClass& parent, GstMessage* message);
  gboolean send_event(GstElementClass& parent, GstEvent* event);
  gboolean event(GstBaseSrcClass& parent, GstEvent* event);
  bool ignores_unlock() const;
  bool ignores_unlock_stop() const;

 private:
  GstElement* element() const { return GST_ELEMENT_CAST(base_); }
  GstPad* pad() const { return GST_BASE_SRC_PAD(base_); }
  void push(Ref<GstEvent> event, guint32& seqnum);
  GstPadProbeReturn on_push(GstPadProbeInfo* info);
  GstPadProbeReturn on_event(GstPadProbeInfo* info);

  GstBaseSrc* base_;
  std::atomic<bool> was_flushed_{false};
  std::atomic<bool> own_segment_is_due_{true};

  // Used under the pad's stream lock.
  Ref<GstEvent> own_stream_start_;
  guint32 stream_start_seqnum_ = GST_SEQNUM_INVALID;  // Of the last ones that we pushed.
  guint32 segment_seqnum_ = GST_SEQNUM_INVALID;
  GstSegment segment_{};
  GstClockTime pts_ = GST_CLOCK_TIME_NONE;
  GstClockTime dts_ = GST_CLOCK_TIME_NONE;
};

}  // namespace cudaipc::gst
