// SPDX-License-Identifier: LGPL-2.1-or-later
// Pushes the source's events once each and in GStreamer's order: the stream start, the caps, the
// segment, and then the rest.
#pragma once

#include <vector>

#include "source/base_src_workarounds.h"
#include "source/timeline.h"

namespace cudaipc::gst {

// Used on the streaming thread only.
class EventOrder {
 public:
  EventOrder(GstPad* pad, BaseSrcWorkarounds& base, const Timeline& timeline)
      : pad_(pad), base_(base), timeline_(timeline) {}

  void follow_new_producer() { serial_.reset(); }
  void start_stream(StreamStartEvent start) {
    if (serial_ == start.serial)
      return;
    if (!waiting_.empty())
      catch_up();
    // A new producer goes on in the group that downstream knows. For a new group, playbin would
    // add the time played so far to a running time that has it already.
    const bool is_new_producer = !std::exchange(serial_, start.serial);
    if (our_group_ == GST_GROUP_ID_INVALID || (!is_new_producer && start.group != their_group_))
      our_group_ = start.group;
    their_group_ = std::exchange(start.group, our_group_);
    Ref<GstEvent> event = start.build();
    if (has_started_ && start.id != take_string(gst_pad_get_stream_id(pad_)))
      announce(event.get());

    base_.push_stream_start(std::move(event));
    has_started_ = true;
    caps_to_repeat_.reset(gst_pad_get_current_caps(pad_));
    segment_.reset();
  }

  // For a producer that sends no stream start. Call it before the caps are set.
  [[gnu::hot]] void ensure_started() {
    if (!std::exchange(has_started_, true))
      base_.push_stream_start(nullptr);
  }

  // The producer has a new segment, which means something even if it is the same as the last.
  void repeat_segment(uint64_t serial) {
    if (std::exchange(segment_serial_, serial) != serial)
      segment_.reset();
  }

  // The producer's stream has broken off, and another follows. A flush would discard what
  // downstream has queued, so its decoders are told to finish what they have and start afresh.
  void finish_segment() {
    if (!segment_ || segment_->format != GST_FORMAT_TIME)
      return;
    gst_pad_push_event(pad_, gst_event_new_segment_done(GST_FORMAT_TIME, -1));
    segment_.reset();
  }

  // A sticky event waits until the segment is known, so that the segment need not come twice.
  void push(Ref<GstEvent> event) {
    constexpr size_t most_waiting = 16;
    const bool may_wait = is_sticky(event.get()) && !timeline_.is_settled();
    waiting_.push_back(std::move(event));
    if (!may_wait || waiting_.size() > most_waiting)
      catch_up();
  }

  // Pushes all that must come before a buffer or the end.
  [[gnu::hot]] void catch_up() {
    ensure_started();
    // Each stream has its caps, and the base class does not send the same ones twice.
    if (const Ref<GstCaps> caps = std::move(caps_to_repeat_)) {
      if (adopt(gst_pad_get_current_caps(pad_)) == caps)
        gst_pad_push_event(pad_, gst_event_new_caps(caps.get()));
    }
    const GstSegment& segment = timeline_.segment();
    if (base_.take_flush() || !segment_ || !gst_segment_is_equal(&*segment_, &segment)) {
      segment_ = segment;
      base_.push_segment(segment);
    }
    for (Ref<GstEvent>& event : waiting_)
      gst_pad_push_event(pad_, event.release());
    waiting_.clear();
  }

 private:
  static GstStreamType type_of(const GstCaps* caps) {
    const std::string_view name =
        caps ? gst_structure_get_name(gst_caps_get_structure(caps, 0)) : "";
    if (name.starts_with("video/") || name.starts_with("image/"))
      return GST_STREAM_TYPE_VIDEO;
    if (name.starts_with("audio/"))
      return GST_STREAM_TYPE_AUDIO;
    return name.starts_with("text/") ? GST_STREAM_TYPE_TEXT : GST_STREAM_TYPE_UNKNOWN;
  }

  // decodebin3, and so playbin3, aborts on a new stream id that no collection has announced.
  void announce(GstEvent* stream_start) {
    const char* id = nullptr;
    gst_event_parse_stream_start(stream_start, &id);
    GstStreamFlags flags{};
    gst_event_parse_stream_flags(stream_start, &flags);
    const Ref<GstCaps> caps(gst_pad_get_current_caps(pad_));
    Ref<GstStream> stream(gst_stream_new(id, caps.get(), type_of(caps.get()), flags));
    gst_event_set_stream(stream_start, stream.get());
    const Ref<GstStreamCollection> collection(gst_stream_collection_new(nullptr));
    gst_stream_collection_add_stream(collection.get(), stream.release());
    gst_pad_push_event(pad_, gst_event_new_stream_collection(collection.get()));
  }

  GstPad* pad_;
  BaseSrcWorkarounds& base_;
  const Timeline& timeline_;
  bool has_started_ = false;
  std::optional<uint64_t> serial_;  // Of this producer's last stream start.
  uint64_t segment_serial_ = 0;
  uint32_t their_group_ = GST_GROUP_ID_INVALID;
  uint32_t our_group_ = GST_GROUP_ID_INVALID;
  Ref<GstCaps> caps_to_repeat_;
  std::optional<GstSegment> segment_;  // What downstream has.
  std::vector<Ref<GstEvent>> waiting_;
};

}  // namespace cudaipc::gst
