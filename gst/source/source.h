// SPDX-License-Identifier: LGPL-2.1-or-later
// What cudaipcsrc does. element.cpp is the GObject around it.
#pragma once

#include <gst/base/gstbasesrc.h>

#include <atomic>
#include <deque>
#include <mutex>

#include "common/courier.h"
#include "source/event_order.h"
#include "source/outlet.h"

namespace cudaipc::gst {

GType source_type();

struct SourceSettings {
  std::string address;
  int device_id = -1;
  IoMode io_mode = IoMode::automatic;
  bool lossless = false;
  guint buffer_size = 3;
  guint window = 0;
  std::string client_name;  // Empty for the program's and the element's.
  guint connection_timeout = 5;
  bool forward_eos = true;
  TimestampMode timestamp_mode = TimestampMode::live;
  guint64 processing_deadline = 20 * GST_MSECOND;
  guint64 busy_poll = 0;
};

class Source {
 public:
  explicit Source(GstBaseSrc* base);

  // Any thread.
  template <class Use>
  void with_settings(const Use& use) {
    const std::lock_guard lock(mutex_);
    use(settings_);
  }
  SourceSettings settings();
  Ref<GstStructure> stats();
  Ref<GstCaps> offer();
  GstClockTime latency();
  Contexts& contexts() { return contexts_; }
  BaseSrcWorkarounds& workarounds() { return workarounds_; }
  void set_unlocked(bool unlocked);
  void set_playing(bool playing);
  bool send_upstream(GstEvent* event);

  // While nothing streams.
  void start();
  void stop();

  // The streaming thread.
  GstFlowReturn create(GstBuffer** buffer);
  bool negotiate();
  void decide_allocation(GstQuery* query);

 private:
  // What lasts from start() to stop().
  struct Run {
    Run(Source& source, const SourceSettings& settings);

    const SourceSettings settings;
    Outlet outlet;
    const std::unique_ptr<Timeline> timeline;
    EventOrder events;
    Consumer consumer;

    std::optional<Consumer::Delivery> unhandled;  // A flush came in between.
    uint64_t connection = 0;
    std::shared_ptr<const wire::Stream> stream;
    Place place;
    Ref<GstCaps> caps;
    std::optional<HeadersEvent> headers;
    std::deque<Ref<GstBuffer>> ready;  // Headers, and the key frame that they precede.
    GstClockTime announced_latency = 0;
    bool has_failed = false;
  };

  GstElement* element() const { return GST_ELEMENT_CAST(base_); }
  GstPad* pad() const { return GST_BASE_SRC_PAD(base_); }
  void observe(Consumer::Notice notice);
  void leave();
  void warn(const std::string& text);

  GstFlowReturn fill_ready();
  GstFlowReturn handle(Consumer::Delivery& delivery);
  bool follow(const Consumer::Delivery& delivery);
  Place place_for(const Location& location);
  GstFlowReturn handle_frame(Frame&& frame);
  GstFlowReturn handle_event(const Consumer::Delivery& delivery);
  GstFlowReturn wait_playing();
  Timeline::Times place(const Timeline::Arrival& arrival);
  void announce_latency();

  GstBaseSrc* base_;
  Contexts contexts_;
  Courier courier_;
  BaseSrcWorkarounds workarounds_;
  Omissions omissions_;
  std::atomic<GstClockTimeDiff> lead_{0};

  // Guards what follows. The streaming thread uses run_ and reads offer_ without it.
  std::mutex mutex_;
  SourceSettings settings_;
  Ref<GstCaps> offer_;
  CopyCounter copies_;
  Consumer::Stats last_stats_;
  std::unique_ptr<Run> run_;
};

}  // namespace cudaipc::gst
