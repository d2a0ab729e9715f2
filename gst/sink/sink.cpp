// SPDX-License-Identifier: LGPL-2.1-or-later
#include "sink/sink.h"

#include "common/descriptors.h"
#include "common/properties.h"
#include "common/report.h"

namespace cudaipc::gst {
namespace {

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

}  // namespace

Sink::Sink(GstBaseSink* base, GstDebugCategory* category)
    : base_(base), category_(category), contexts_(GST_ELEMENT_CAST(base)), reporter_(base) {}

void Sink::start() {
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

void Sink::stop() {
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

void Sink::update_interruption() {
  if (stream_)
    stream_->set_unlocked(is_unlocked_ || resumes_ > 0);
}

void Sink::set_unlocked(bool unlocked) {
  const std::lock_guard lock(mutex_);
  is_unlocked_ = unlocked;
  update_interruption();
}

// If the sink is paused again before its thread has woken up to play, the base class lets that
// thread go on in PAUSED. It may then wait for a consumer while it holds the preroll lock, which
// the way to PLAYING takes without a call to unlock().
void Sink::begin_resuming() {
  const std::lock_guard lock(mutex_);
  ++resumes_;
  update_interruption();
}

// The thread may have been interrupted after the base class's own signal.
void Sink::end_resuming() {
  GST_BASE_SINK_PREROLL_LOCK(base_);
  {
    const std::lock_guard lock(mutex_);
    --resumes_;
    update_interruption();
  }
  GST_BASE_SINK_PREROLL_BROADCAST(base_);
  GST_BASE_SINK_PREROLL_UNLOCK(base_);
}

void Sink::send_out_of_band(GstEvent* event) {
  const std::optional<wire::Event> message = to_wire(event, reporter_.omissions());
  const std::lock_guard lock(mutex_);
  if (message && stream_)
    stream_->send_now(*message);
}

void Sink::fail(const Error& error) {
  reporter_.report_failure(error);
  // Upstream answers a flow error with EOS, which consumers must not take for a clean end.
  stream_->fail(error);
}

void Sink::add_stats(GstStructure* stats) {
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
    g_value_take_boxed(g_value_init(&client, GST_TYPE_STRUCTURE), structure_of(consumer).release());
    gst_value_array_append_and_take_value(&clients, &client);
  }
  gst_structure_take_value(stats, "clients", &clients);
}

}  // namespace cudaipc::gst
