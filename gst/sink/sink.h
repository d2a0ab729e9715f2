// SPDX-License-Identifier: LGPL-2.1-or-later
// The sink's settings and its life cycle. element.cpp is the GObject around it.
#pragma once

#include <mutex>

#include "common/properties.h"
#include "common/report.h"
#include "sink/sink_stream.h"

namespace cudaipc::gst {

// An allocation query can arrive in any state, with only this lock held.
class StreamLock {
 public:
  explicit StreamLock(GstBaseSink* sink) : pad_(GST_BASE_SINK_PAD(sink)) {
    GST_PAD_STREAM_LOCK(pad_);
  }
  StreamLock(const StreamLock&) = delete;
  ~StreamLock() { GST_PAD_STREAM_UNLOCK(pad_); }

 private:
  GstPad* pad_;
};

class Sink {
 public:
  Sink(GstBaseSink* base, GstDebugCategory* category)
      : base_(base), category_(category), contexts_(GST_ELEMENT_CAST(base)), reporter_(base) {}

  // Any thread.
  template <class Use>
  void with_settings(const Use& use) {
    const std::lock_guard lock(mutex_);
    use(settings_);
  }
  void set_property(guint id, const GValue* value) {
    std::unique_lock lock(mutex_);
    const std::function<void(const SinkSettings&)> apply = [this](const SinkSettings& settings) {
      stream_->set_address(settings.address);
    };
    const std::string refusal =
        set_option<SinkSettings>(settings_, id, value, stream_ ? apply : nullptr);
    lock.unlock();
    if (!refusal.empty())
      post_warning(GST_ELEMENT_CAST(base_), refusal);
  }

  void add_stats(GstStructure* stats) {
    std::unique_lock lock(mutex_);
    const wire::Status status = stream_ ? stream_->status() : last_status_;
    lock.unlock();

    const bool has_stream = status.slots > 0 || status.frames > 0;
    CommonStats{status.frames,     status.skipped,
                status.copied,     status.held,
                status.pool_bytes, has_stream ? name_of(status.stream.location.backend) : "none"}
        .add_to(stats);
    GValue clients = G_VALUE_INIT;
    gst_value_array_init(&clients, static_cast<guint>(status.consumers.size()));
    for (const wire::ConsumerStatus& consumer : status.consumers) {
      GValue client = G_VALUE_INIT;
      g_value_take_boxed(g_value_init(&client, GST_TYPE_STRUCTURE),
                         structure_of(consumer).release());
      gst_value_array_append_and_take_value(&clients, &client);
    }
    gst_structure_take_value(stats, "clients", &clients);
  }

  guint client_count() const { return reporter_.client_count(); }
  Contexts& contexts() { return contexts_; }
  void set_unlocked(bool unlocked) {
    const std::lock_guard lock(mutex_);
    is_unlocked_ = unlocked;
    update_interruption();
  }

  // Around the base class's change from PAUSED to PLAYING.
  // If the sink is paused again before its thread has woken up to play, the base class lets that
  // thread go on in PAUSED. It may then wait for a consumer while it holds the preroll lock, which
  // the way to PLAYING takes without a call to unlock().
  void begin_resuming() {
    const std::lock_guard lock(mutex_);
    ++resumes_;
    update_interruption();
  }

  // The thread may have been interrupted after the base class's own signal.
  void end_resuming() {
    GST_BASE_SINK_PREROLL_LOCK(base_);
    {
      const std::lock_guard lock(mutex_);
      --resumes_;
      update_interruption();
    }
    GST_BASE_SINK_PREROLL_BROADCAST(base_);
    GST_BASE_SINK_PREROLL_UNLOCK(base_);
  }

  void send_out_of_band(GstEvent* event) {
    const std::optional<wire::Event> message = to_wire(event, reporter_.omissions());
    const std::lock_guard lock(mutex_);
    if (message && stream_)
      stream_->send_now(*message);
  }

  // While nothing streams.
  void start() {
    require_descriptors_to_start();
    std::unique_lock lock(mutex_);
    const SinkSettings settings = settings_;
    lock.unlock();
    reporter_.open();
    auto stream = std::make_unique<SinkStream>(base_, settings, contexts_, reporter_,
                                               log_for(GST_ELEMENT_CAST(base_), category_));
    const StreamLock idle(base_);
    lock.lock();
    stream_ = std::move(stream);
  }

  void stop() {
    {
      const StreamLock idle(base_);
      std::unique_lock lock(mutex_);
      const std::unique_ptr<SinkStream> stream = std::move(stream_);
      if (stream) {
        last_status_ = stream->status();
        last_status_.consumers.clear();
      }
      lock.unlock();
    }
    reporter_.close();
  }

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
  void fail(const Error& error) {
    reporter_.report_failure(error);
    // Upstream answers a flow error with EOS, which consumers must not take for a clean end.
    stream_->fail(error);
  }

  // With the mutex.
  void update_interruption() {
    if (stream_)
      stream_->set_unlocked(is_unlocked_ || resumes_ > 0);
  }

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
