// SPDX-License-Identifier: LGPL-2.1-or-later
// Undoes what GstBaseSrc does to a stream that is not its own. Each item names the versions of
// GStreamer that need it.
#pragma once

#include <gst/base/gstbasesrc.h>

#include <atomic>
#include <cmath>
#include <optional>

#include "common/ref.h"

namespace cudaipc::gst {

class BaseSrcWorkarounds {
 public:
  // It watches the pad for as long as the element lives.
  explicit BaseSrcWorkarounds(GstBaseSrc* base) : base_(base) {
    gst_pad_add_probe(
        pad(),
        GstPadProbeType(GST_PAD_PROBE_TYPE_BUFFER | GST_PAD_PROBE_TYPE_EVENT_BOTH |
                        GST_PAD_PROBE_TYPE_EVENT_FLUSH | GST_PAD_PROBE_TYPE_QUERY_DOWNSTREAM |
                        GST_PAD_PROBE_TYPE_PUSH),
        [](GstPad*, GstPadProbeInfo* info, gpointer self) {
          return static_cast<BaseSrcWorkarounds*>(self)->on_push(info);
        },
        this, nullptr);
  }

  BaseSrcWorkarounds(const BaseSrcWorkarounds&) = delete;

  // While nothing streams.
  void restart() {
    own_segment_is_due_ = true;
    own_stream_start_.reset();
    stream_start_seqnum_ = segment_seqnum_ = GST_SEQNUM_INVALID;
  }

  // Every version sends a stream start of its own as soon as its task runs. That one is kept back,
  // for a producer that sends none; a null `event` pushes it.
  void push_stream_start(Ref<GstEvent> event) {
    if (!event && own_stream_start_)
      event.reset(gst_event_copy(own_stream_start_.get()));
    if (event)
      push(std::move(event), stream_start_seqnum_);
  }

  // Every version sends a segment only just before the first buffer, which is too late for the
  // events that come first. So we send it, keep the base class's own the same, and drop its event.
  void push_segment(const GstSegment& segment) {
    segment_ = segment;
    GST_OBJECT_LOCK(base_);
    base_->segment = segment;
    // The base class would send EOS once its position had passed the stop, and in reverse flag
    // every buffer as a discontinuity, which a decoder takes for the start of a group.
    base_->segment.stop = GST_CLOCK_TIME_NONE;
    base_->segment.rate = std::abs(segment.rate);
    GST_OBJECT_UNLOCK(base_);
    push(adopt(gst_event_new_segment(&segment)), segment_seqnum_);
  }

  // Whether a flush has taken the segment from downstream since the last call.
  bool take_flush() { return was_flushed_ && was_flushed_.exchange(false); }
  // Every version fills in a missing PTS or DTS, asked or not. Call this for create()'s buffer.
  [[gnu::hot]] void keep_times_of(const GstBuffer* buffer) {
    pts_ = GST_BUFFER_PTS(buffer);
    dts_ = GST_BUFFER_DTS(buffer);
  }

  // 1.28 unlocks a live source that pauses, and its task undoes that when it plays again. Both
  // race. If it plays before create() has returned FLUSHING, the task stops for good; and the task
  // may undo the unlock of a flush or a stop, which then hangs. A pause need not end the wait for a
  // frame, so we ignore both calls, and know them by their threads. These wrap the virtual methods.
  GstStateChangeReturn change_state(GstElementClass& parent, GstStateChange transition) {
    pausing = transition == GST_STATE_CHANGE_PLAYING_TO_PAUSED ? element() : nullptr;
    const GstStateChangeReturn result = parent.change_state(element(), transition);
    pausing = nullptr;
    return result;
  }

  gboolean post_message(GstElementClass& parent, GstMessage* message) {
    if (GST_MESSAGE_TYPE(message) == GST_MESSAGE_STREAM_STATUS) {
      GstStreamStatusType status{};
      gst_message_parse_stream_status(message, &status, nullptr);
      if (status == GST_STREAM_STATUS_TYPE_ENTER || status == GST_STREAM_STATUS_TYPE_LEAVE)
        running_task = status == GST_STREAM_STATUS_TYPE_ENTER ? element() : nullptr;
    }
    return parent.post_message(element(), message);
  }

  gboolean send_event(GstElementClass& parent, GstEvent* event) {
    return as_application(parent.send_event, element(), event);
  }
  gboolean event(GstBaseSrcClass& parent, GstEvent* event) {
    return as_application(parent.event, base_, event);
  }
  bool ignores_unlock() const { return pausing == element(); }
  bool ignores_unlock_stop() const { return running_task == element(); }

 private:
  static inline thread_local const GstElement* pausing = nullptr;
  static inline thread_local const GstElement* running_task = nullptr;

  // An application may flush or end the source from one of its callbacks, on the task's thread.
  template <class Target>
  static gboolean as_application(gboolean (*handler)(Target*, GstEvent*), Target* target,
                                 GstEvent* event) {
    const GstElement* caller = std::exchange(running_task, nullptr);
    const gboolean result = handler(target, event);
    running_task = caller;
    return result;
  }

  GstElement* element() const { return GST_ELEMENT_CAST(base_); }
  GstPad* pad() const { return GST_BASE_SRC_PAD(base_); }
  void push(Ref<GstEvent> event, guint32& seqnum) {
    seqnum = gst_util_seqnum_next();
    gst_event_set_seqnum(event.get(), seqnum);
    gst_pad_push_event(pad(), event.release());
  }

  [[gnu::hot]] GstPadProbeReturn on_push(GstPadProbeInfo* info) {
    if (GST_PAD_PROBE_INFO_TYPE(info) & GST_PAD_PROBE_TYPE_BUFFER) {
      GstBuffer* buffer = GST_PAD_PROBE_INFO_BUFFER(info);
      if (!GST_CLOCK_TIME_IS_VALID(pts_) && !gst_base_src_get_do_timestamp(base_)) {
        GST_BUFFER_PTS(buffer) = pts_;
        GST_BUFFER_DTS(buffer) = dts_;
      }
      return GST_PAD_PROBE_OK;
    }
    if (!(GST_PAD_PROBE_INFO_TYPE(info) & GST_PAD_PROBE_TYPE_QUERY_DOWNSTREAM))
      return on_event(info);

    // Every version asks for an allocation before there are caps, which some sinks assert against.
    GstQuery* query = GST_PAD_PROBE_INFO_QUERY(info);
    if (GST_QUERY_TYPE(query) != GST_QUERY_ALLOCATION)
      return GST_PAD_PROBE_OK;
    GstCaps* caps = nullptr;
    gst_query_parse_allocation(query, &caps, nullptr);
    return caps ? GST_PAD_PROBE_OK : GST_PAD_PROBE_DROP;
  }

  GstPadProbeReturn on_event(GstPadProbeInfo* info) {
    GstEvent* event = GST_PAD_PROBE_INFO_EVENT(info);
    const GstEventType type = GST_EVENT_TYPE(event);
    if (type == GST_EVENT_FLUSH_STOP)
      was_flushed_ = own_segment_is_due_ = true;
    if (type != GST_EVENT_STREAM_START && type != GST_EVENT_SEGMENT && type != GST_EVENT_EOS)
      return GST_PAD_PROBE_OK;

    if (type == GST_EVENT_STREAM_START && gst_event_get_seqnum(event) != stream_start_seqnum_) {
      own_stream_start_.reset(event);
      return GST_PAD_PROBE_HANDLED;
    }
    // The application has ended the stream before a producer began it.
    if (stream_start_seqnum_ == GST_SEQNUM_INVALID && own_stream_start_) {
      if (const Ref<GstPad> peer{gst_pad_get_peer(pad())})
        gst_pad_send_event(peer.get(), own_stream_start_.release());
    }
    if (type != GST_EVENT_SEGMENT || segment_seqnum_ == GST_SEQNUM_INVALID ||
        gst_event_get_seqnum(event) == segment_seqnum_)
      return GST_PAD_PROBE_OK;

    // The pad has stored the base class's event, and sends it again to a new peer.
    gst_event_unref(event);
    if (own_segment_is_due_.exchange(false) && !was_flushed_)
      return GST_PAD_PROBE_HANDLED;
    GST_PAD_PROBE_INFO_DATA(info) = gst_event_new_segment(&segment_);
    return GST_PAD_PROBE_OK;
  }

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
