// SPDX-License-Identifier: LGPL-2.1-or-later
// The sink's settings and its life cycle. element.cpp is the GObject around it.
#pragma once

#include <mutex>

#include "sink/sink_stream.h"

namespace cudaipc::gst {

class Sink {
 public:
  Sink(GstBaseSink* base, GstDebugCategory* category);

  // Any thread.
  template <class Use>
  void with_settings(const Use& use) {
    const std::lock_guard lock(mutex_);
    use(settings_);
  }
  void add_stats(GstStructure* stats);
  guint client_count() const { return reporter_.client_count(); }
  Contexts& contexts() { return contexts_; }
  void set_unlocked(bool unlocked);
  // Around the base class's change from PAUSED to PLAYING.
  void begin_resuming();
  void end_resuming();
  void send_out_of_band(GstEvent* event);

  // While nothing streams.
  void start();
  void stop();

  // Runs `body` on the stream, for a caller that holds the pad's stream lock. An error in the
  // stream also ends the link.
  template <class Body>
  GstFlowReturn streaming(const Body& body) noexcept {
    try {
      return stream_ ? body(*stream_) : GST_FLOW_OK;
    } catch (const std::exception& error) {
      fail(Error::from(error));
      return GST_FLOW_ERROR;
    }
  }

 private:
  void fail(const Error& error);
  // With the mutex.
  void update_interruption();

  GstBaseSink* base_;
  GstDebugCategory* category_;
  Contexts contexts_;
  SinkReporter reporter_;

  // Guards what follows. The lock order is: the pad's stream lock, the preroll lock, this one, and
  // the producer's. `stream_` changes only under the stream lock too, so streaming() needs no more.
  std::mutex mutex_;
  SinkSettings settings_;
  wire::Status last_status_;
  bool is_unlocked_ = false;
  int resumes_ = 0;  // The base class makes one of its own, without the state lock.
  std::unique_ptr<SinkStream> stream_;
};

}  // namespace cudaipc::gst
