// SPDX-License-Identifier: LGPL-2.1-or-later
// What cudaipcsink does. element.cpp is the GObject around it.
#pragma once

#include <gst/base/gstbasesink.h>

#include <atomic>
#include <mutex>

#include "common/courier.h"
#include "sink/intake.h"
#include "sink/pipeline_errors.h"
#include "stream/clock_bridge.h"
#include "stream/headers.h"

namespace cudaipc::gst {

GType sink_type();

struct SinkSettings {
  std::string address;
  int device_id = -1;
  BackendChoice backend = BackendChoice::automatic;
  guint min_clients = 0;
  guint max_clients = 64;
  bool allow_lossless = true;
  double stall_timeout = 5;
  guint perms = 0660;
  std::string allowed_uids;
  int ipc_mode = 0;
};

class Sink {
 public:
  explicit Sink(GstBaseSink* base);

  // Any thread.
  template <class Use>
  void with_settings(const Use& use) {
    const std::lock_guard lock(mutex_);
    use(settings_);
  }
  void add_stats(GstStructure* stats);
  guint client_count() const { return client_count_; }
  Contexts& contexts() { return contexts_; }
  void set_unlocked(bool unlocked);
  void send_out_of_band(GstEvent* event);

  // While nothing streams.
  void start();
  void stop();

  // The streaming thread, which holds the preroll lock for all but propose_allocation().
  void set_caps(const GstCaps* caps);
  void propose_allocation(GstQuery* query);
  GstFlowReturn render(GstBuffer* buffer);
  GstFlowReturn handle_event(GstEvent* event);
  // For a gap or the end, once its time has come.
  GstFlowReturn handle_synced_event(GstEvent* event);

  // Runs one of the above. An error in the stream also ends the link.
  template <class Body>
  GstFlowReturn streaming(const Body& body) noexcept {
    try {
      return body(*this);
    } catch (const std::exception& error) {
      fail(error);
      return GST_FLOW_ERROR;
    }
  }

 private:
  // What lasts from start() to stop().
  struct Run {
    Run(Sink& sink, const SinkSettings& settings);

    Intake intake;
    Producer producer;
    PipelineErrors errors;
    HeaderCollector headers;
    ClockBridge clock;
    wire::Frame frame;
    guint awaited_clients;
    gulong holding_probe = 0;
    bool is_raw_video = false;
    bool has_ended = false;
    uint64_t streams = 0;
    uint64_t segments = 0;
    uint64_t flushes = 0;
    bool was_flushed = false;
    bool upstream_is_live = false;
    std::optional<GstClockTime> latency_seen;  // The pipeline's, when upstream was last asked.
    std::optional<LatencyEvent> latency_sent;
  };

  GstElement* element() const { return GST_ELEMENT_CAST(base_); }
  void end_run();
  void fail(const std::exception& error);
  void observe(Producer::Notice notice);
  void pass_upstream(Producer::Notice notice);
  void warn(const std::string& text);
  void warn_if_running(const std::string& text);
  void announce(const char* signal, const wire::ConsumerStatus& client, const std::string& reason);
  GstPadProbeReturn hold_first_buffer(GstPadProbeInfo* info);
  GstFlowReturn await_clients();
  GstFlowReturn publish(GstBuffer* buffer);
  GstFlowReturn end_stream();
  GstFlowReturn update_latency();
  GstFlowReturn send(const wire::Event& event);
  template <class Attempt>
  GstFlowReturn persist(const Attempt& attempt);
  int64_t clock_time_of(GstClockTime timestamp);

  GstBaseSink* base_;
  Contexts contexts_;
  Courier poster_;   // For bus messages, which stop() waits for.
  Courier courier_;  // For signals and events, whose handlers may themselves wait for a stop.
  Courier waker_;    // For await_clients(), which must not queue behind the application's handlers.
  Omissions omissions_;
  Omissions upstream_omissions_;  // Apart, so that a consumer cannot use up the names of the rest.
  std::atomic<uint64_t> lost_events_{0};  // From consumers, since the last warning.
  std::atomic<guint> client_count_{0};
  std::atomic<bool> unlocked_{false};
  std::atomic<bool> has_failed_{false};
  std::atomic<bool> awaits_clients_{false};

  // Guards what follows. The streaming thread uses run_ without it.
  std::mutex mutex_;
  SinkSettings settings_;
  wire::Status last_status_;
  std::unique_ptr<Run> run_;
};

}  // namespace cudaipc::gst
