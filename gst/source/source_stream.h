// SPDX-License-Identifier: LGPL-2.1-or-later
// The source's streaming thread: from the link, to buffers and events. It lasts from start to stop.
#pragma once

#include <gst/base/gstbasesrc.h>

#include <atomic>
#include <deque>
#include <mutex>

#include "source/event_order.h"
#include "source/parts.h"
#include "source/settings.h"
#include "stream/receiver.h"

namespace cudaipc::gst {

class SourceStream {
 public:
  // Starts connecting, or throws.
  SourceStream(SourceParts& parts, const SourceSettings& settings, Omissions& omissions,
               const Log& log);

  // Any thread.
  Receiver& receiver() { return receiver_; }
  Consumer& consumer() { return receiver_.link(); }
  bool is_live() const { return settings_.timestamp_mode == TimestampMode::live; }
  GstClockTime latency() const;
  // Our running time less the producer's.
  GstClockTimeDiff lead() const { return lead_; }
  // Null until the producer has described a stream with caps.
  Ref<GstCaps> offer();
  // Downstream has asked to negotiate again.
  void reconfigure();
  // Those that may change. It throws for a bad value.
  void apply(const SourceSettings& settings) {
    receiver_.set_max_rate(settings.max_rate);
    consumer().set_address(settings.address);
  }

  // The streaming thread.
  GstFlowReturn create(GstBuffer** buffer);
  bool negotiate();
  void decide_allocation(GstQuery* query);

 private:
  GstElement* element() const { return GST_ELEMENT_CAST(parts_.base); }
  GstPad* pad() const { return GST_BASE_SRC_PAD(parts_.base); }

  GstFlowReturn fill_ready();
  GstFlowReturn handle(Consumer::Delivery& delivery);
  bool follow(const Consumer::Delivery& delivery);
  ElementDevice device_for(const Location& location);
  bool may_upload(const Location& location);
  GstFlowReturn handle_frame(Frame&& frame);
  GstFlowReturn handle_event(const Consumer::Delivery& delivery);
  GstFlowReturn wait_playing();
  Timeline::Times place(const Timeline::Arrival& arrival);
  void announce_latency();

  SourceParts& parts_;
  const SourceSettings settings_;
  Omissions& omissions_;
  BufferImporter importer_;
  const std::unique_ptr<Timeline> timeline_;
  EventOrder events_;
  Receiver receiver_;
  std::atomic<GstClockTimeDiff> lead_{0};

  std::optional<Consumer::Delivery> unhandled_;  // A flush came in between.
  uint64_t connection_ = 0;
  std::shared_ptr<const wire::Stream> stream_;
  ElementDevice where_;
  Ref<GstCaps> caps_;
  std::optional<HeadersEvent> headers_;
  std::deque<Ref<GstBuffer>> ready_;  // Headers, and the key frame that they precede.
  GstClockTime announced_latency_ = 0;
  bool has_failed_ = false;

  // Guards offer_, which the streaming thread reads without it. No lock is taken under it.
  std::mutex offer_mutex_;
  Ref<GstCaps> offer_;
};

}  // namespace cudaipc::gst
