// SPDX-License-Identifier: LGPL-2.1-or-later
#include "source/base_src_workarounds.h"

#include <cmath>

namespace cudaipc::gst {
namespace {

thread_local const GstElement* pausing = nullptr;
thread_local const GstElement* running_task = nullptr;

// An application may flush or end the source from one of its callbacks, on the task's thread.
template <class Target>
gboolean as_application(gboolean (*handler)(Target*, GstEvent*), Target* target, GstEvent* event) {
  const GstElement* caller = std::exchange(running_task, nullptr);
  const gboolean result = handler(target, event);
  running_task = caller;
  return result;
}

}  // namespace

BaseSrcWorkarounds::BaseSrcWorkarounds(GstBaseSrc* base) : base_(base) {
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

void BaseSrcWorkarounds::restart() {
  own_segment_is_due_ = true;
  own_stream_start_.reset();
  stream_start_seqnum_ = segment_seqnum_ = GST_SEQNUM_INVALID;
}

void BaseSrcWorkarounds::push(Ref<GstEvent> event, guint32& seqnum) {
  seqnum = gst_util_seqnum_next();
  gst_event_set_seqnum(event.get(), seqnum);
  gst_pad_push_event(pad(), event.release());
}

void BaseSrcWorkarounds::push_stream_start(Ref<GstEvent> event) {
  if (!event && own_stream_start_)
    event.reset(gst_event_copy(own_stream_start_.get()));
  if (event)
    push(std::move(event), stream_start_seqnum_);
}

void BaseSrcWorkarounds::push_segment(const GstSegment& segment) {
  segment_ = segment;
  GST_OBJECT_LOCK(base_);
  base_->segment = segment;
  // The base class would send EOS once its position had passed the stop, and in reverse flag every
  // buffer as a discontinuity, which a decoder takes for the start of a group.
  base_->segment.stop = GST_CLOCK_TIME_NONE;
  base_->segment.rate = std::abs(segment.rate);
  GST_OBJECT_UNLOCK(base_);
  push(adopt(gst_event_new_segment(&segment)), segment_seqnum_);
}

[[gnu::hot]] void BaseSrcWorkarounds::keep_times_of(const GstBuffer* buffer) {
  pts_ = GST_BUFFER_PTS(buffer);
  dts_ = GST_BUFFER_DTS(buffer);
}

[[gnu::hot]] GstPadProbeReturn BaseSrcWorkarounds::on_push(GstPadProbeInfo* info) {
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

GstPadProbeReturn BaseSrcWorkarounds::on_event(GstPadProbeInfo* info) {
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

GstStateChangeReturn BaseSrcWorkarounds::change_state(GstElementClass& parent,
                                                      GstStateChange transition) {
  pausing = transition == GST_STATE_CHANGE_PLAYING_TO_PAUSED ? element() : nullptr;
  const GstStateChangeReturn result = parent.change_state(element(), transition);
  pausing = nullptr;
  return result;
}

gboolean BaseSrcWorkarounds::post_message(GstElementClass& parent, GstMessage* message) {
  if (GST_MESSAGE_TYPE(message) == GST_MESSAGE_STREAM_STATUS) {
    GstStreamStatusType status{};
    gst_message_parse_stream_status(message, &status, nullptr);
    if (status == GST_STREAM_STATUS_TYPE_ENTER || status == GST_STREAM_STATUS_TYPE_LEAVE)
      running_task = status == GST_STREAM_STATUS_TYPE_ENTER ? element() : nullptr;
  }
  return parent.post_message(element(), message);
}

gboolean BaseSrcWorkarounds::send_event(GstElementClass& parent, GstEvent* event) {
  return as_application(parent.send_event, element(), event);
}

gboolean BaseSrcWorkarounds::event(GstBaseSrcClass& parent, GstEvent* event) {
  return as_application(parent.event, base_, event);
}

bool BaseSrcWorkarounds::ignores_unlock() const {
  return pausing == element();
}

bool BaseSrcWorkarounds::ignores_unlock_stop() const {
  return running_task == element();
}

}  // namespace cudaipc::gst
