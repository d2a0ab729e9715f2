// SPDX-License-Identifier: LGPL-2.1-or-later
// The sink's streaming thread: buffers and events, into the link. It lasts from start to stop.
#pragma once

#include <gst/base/gstbasesink.h>

#include <atomic>

#include "metas/lineage.h"
#include "sink/buffer_exporter.h"
#include "sink/pipeline_errors.h"
#include "sink/reporter.h"
#include "sink/settings.h"
#include "stream/publisher.h"
#include "translate/clock_bridge.h"
#include "translate/headers.h"
#include "translate/reframing.h"

namespace cudaipc::gst {

class SinkStream {
 public:
  // Listens, or throws.
  SinkStream(GstBaseSink* base, const SinkSettings& settings, Contexts& contexts,
             SinkReporter& reporter, Log log);
  SinkStream(const SinkStream&) = delete;
  // Only while nothing streams.
  ~SinkStream();

  // Any thread.
  wire::Status status() { return producer_.status(); }
  void set_unlocked(bool unlocked);
  void set_address(const std::string& address) { producer_.set_address(address); }
  void send_now(const wire::Event& event) { producer_.send_event_now(event); }
  void fail(const Error& error) { producer_.fail(error); }

  // The streaming thread, which holds the preroll lock for all but propose_allocation().
  void set_caps(const GstCaps* caps);
  void propose_allocation(GstQuery* query) { exporter_.propose(producer_, query); }
  GstFlowReturn render(GstBuffer* buffer);
  GstFlowReturn handle_event(GstEvent* event);
  // For a gap or the end, once its time has come.
  GstFlowReturn handle_synced_event(GstEvent* event);

 private:
  GstPad* pad() const { return GST_BASE_SINK_PAD(base_); }
  GstPadProbeReturn hold_first_buffer(GstPadProbeInfo* info) noexcept;
  void announce_stream();
  void note_tags(GstEvent* event);
  GstFlowReturn await_clients();
  GstFlowReturn send_headers_for(GstBuffer* buffer);
  GstFlowReturn publish(GstBuffer* buffer, const LineageMeta* received);
  GstFlowReturn export_and_publish(GstBuffer* buffer, wire::Frame& frame,
                                   const LineageMeta* received);
  GstFlowReturn end_stream();
  GstFlowReturn update_latency();
  GstFlowReturn send(const wire::Event& event);
  template <class Send>
  GstFlowReturn send_by(const Send& send);
  template <class Attempt>
  GstFlowReturn persist(const Attempt& attempt);
  int64_t clock_time_of(GstClockTime timestamp, const LineageMeta* received = nullptr);

  GstBaseSink* base_;
  SinkReporter& reporter_;
  BufferExporter exporter_;
  Producer producer_;
  Publisher publisher_{producer_};
  PathFinder paths_{pad()};
  PipelineErrors errors_;
  HeaderCollector headers_;
  ClockBridge clock_;
  wire::Frame frame_;  // Kept, so that its lists cost no allocation.
  std::atomic<bool> is_unlocked_{false};
  bool awaits_clients_;
  bool has_told_of_wait_ = false;
  std::optional<wire::Stream> stream_;
  std::array<std::optional<wire::Orientation>, 2> orientations_;  // By the scope of the tags.
  bool has_ended_ = false;
  gulong holding_probe_ = 0;
  uint64_t streams_ = 0;
  uint64_t segments_ = 0;
  uint64_t flushes_ = 0;
  bool was_flushed_ = false;
  bool upstream_is_live_ = false;
  std::optional<GstClockTime> latency_seen_;  // The pipeline's, when upstream was last asked.
  bool is_paced_ = false;                     // By this pipeline.
  int64_t clock_shift_ = 0;  // From this pipeline's clock times to those that its frames came with.
};

}  // namespace cudaipc::gst
