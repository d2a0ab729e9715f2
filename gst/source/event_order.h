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
  void start_stream(StreamStartEvent start);
  // For a producer that sends no stream start. Call it before the caps are set.
  void ensure_started();
  // The producer has a new segment, which means something even if it is the same as the last.
  void repeat_segment(uint64_t serial) {
    if (std::exchange(segment_serial_, serial) != serial)
      segment_.reset();
  }

  // The producer's stream has broken off, and another follows. A flush would discard what
  // downstream has queued, so its decoders are told to finish what they have and start afresh.
  void finish_segment();

  // A sticky event waits until the segment is known, so that the segment need not come twice.
  void push(Ref<GstEvent> event);
  // Pushes all that must come before a buffer or the end.
  void catch_up();

 private:
  void announce(GstEvent* stream_start);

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
