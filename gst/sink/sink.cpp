// SPDX-License-Identifier: LGPL-2.1-or-later
// The sink's life cycle, and what it tells the application.

#include "sink/sink.h"

#include "common/properties.h"
#include "common/report.h"

namespace cudaipc::gst {
namespace {

Ref<GstStructure> structure_of(const wire::ConsumerStatus& client) {
  return adopt(gst_structure_new(
      "client", "id", G_TYPE_UINT64, guint64{client.id}, "name", G_TYPE_STRING, client.name.c_str(),
      "uid", G_TYPE_UINT, client.uid, "lossless", G_TYPE_BOOLEAN, gboolean{client.lossless},
      "stalled", G_TYPE_BOOLEAN, gboolean{client.stalled}, "window", G_TYPE_UINT, client.window,
      "held", G_TYPE_UINT64, guint64{client.held}, "frames", G_TYPE_UINT64, guint64{client.frames},
      "skipped", G_TYPE_UINT64, guint64{client.skipped}, nullptr));
}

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

Admission admission_for(const SinkSettings& settings) {
  if (settings.min_clients > settings.max_clients) {
    throw Error(Errc::invalid, "min-clients=", settings.min_clients, " can never be reached with ",
                "max-clients=", settings.max_clients);
  }
  return {settings.perms, parse_uids(settings.allowed_uids), settings.max_clients,
          settings.allow_lossless};
}

}  // namespace

Sink::Run::Run(Sink& sink, const SinkSettings& settings)
    : intake(GST_BASE_SINK_PAD(sink.base_), sink.contexts_, sink.omissions_, settings.backend,
             settings.device_id),
      producer({.address = settings.address,
                .admission = admission_for(settings),
                .stall_timeout = std::chrono::ceil<Duration>(
                    std::chrono::duration<double>(settings.stall_timeout)),
                .observer = [&sink](Producer::Notice notice) { sink.observe(std::move(notice)); }}),
      errors(GST_BASE_SINK_PAD(sink.base_)),
      awaited_clients(settings.min_clients) {}

Sink::Sink(GstBaseSink* base)
    : base_(base),
      contexts_(element()),
      poster_(element()),
      courier_(element()),
      waker_(element()),
      omissions_([this](const std::string& text) { warn_if_running(text); }),
      upstream_omissions_([this](const std::string& text) { warn_if_running(text); }),
      settings_{.address = default_address} {}

void Sink::start() {
  std::unique_lock lock(mutex_);
  const SinkSettings settings = settings_;
  lock.unlock();
  has_failed_ = false;
  omissions_.forget();
  upstream_omissions_.forget();
  auto run = std::make_unique<Run>(*this, settings);
  const StreamLock idle(base_);
  if (run->awaited_clients > 0) {
    run->holding_probe = gst_pad_add_probe(
        GST_BASE_SINK_PAD(base_),
        GstPadProbeType(GST_PAD_PROBE_TYPE_BUFFER | GST_PAD_PROBE_TYPE_BUFFER_LIST),
        [](GstPad*, GstPadProbeInfo* info, gpointer self) {
          return static_cast<Sink*>(self)->hold_first_buffer(info);
        },
        this, nullptr);
  }
  lock.lock();
  run_ = std::move(run);
}

void Sink::stop() {
  end_run();
  poster_.deliver();
}

void Sink::end_run() {
  const StreamLock idle(base_);
  std::unique_lock lock(mutex_);
  std::unique_ptr<Run> run = std::move(run_);
  if (!run)
    return;
  last_status_ = run->producer.status();
  last_status_.consumers.clear();
  lock.unlock();
  if (run->holding_probe != 0)
    gst_pad_remove_probe(GST_BASE_SINK_PAD(base_), run->holding_probe);
  if (const auto cause = run->has_ended ? std::nullopt : run->errors.cause_of_stop())
    run->producer.suspend_stream(*cause);
  run.reset();
}

void Sink::set_unlocked(bool unlocked) {
  const std::lock_guard lock(mutex_);
  unlocked_ = unlocked;
  if (run_)
    run_->producer.set_interrupted(unlocked);
}

void Sink::fail(const std::exception& error) {
  if (!has_failed_.exchange(true))
    post_error(element(), error);
  // Upstream answers a flow error with EOS, which consumers must not take for a clean end.
  const std::lock_guard lock(mutex_);
  if (run_)
    run_->producer.fail(Error(Errc::system, error.what()));
}

void Sink::add_stats(GstStructure* stats) {
  std::unique_lock lock(mutex_);
  const wire::Status status = run_ ? run_->producer.status() : last_status_;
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

// Runs under the producer's lock.
void Sink::observe(Producer::Notice notice) {
  using Kind = Producer::Notice::Kind;
  switch (notice.kind) {
    case Kind::joined:
      ++client_count_;
      return announce("client-connected", notice.consumer, {});
    case Kind::left:
      --client_count_;
      return announce("client-disconnected", notice.consumer, notice.text);
    case Kind::ready:
      return waker_.send([this] {
        if (!awaits_clients_)
          return;
        GST_BASE_SINK_PREROLL_LOCK(base_);
        GST_BASE_SINK_PREROLL_BROADCAST(base_);
        GST_BASE_SINK_PREROLL_UNLOCK(base_);
      });
    case Kind::warning:
      return warn(notice.text);
    case Kind::failure:
      if (has_failed_.exchange(true))
        return;
      return poster_.send(
          [this, text = notice.text] { post_error(element(), Error(Errc::gpu, text)); });
    case Kind::event:
      return pass_upstream(std::move(notice));
  }
}

// Runs under the producer's lock.
void Sink::pass_upstream(Producer::Notice notice) {
  const size_t size = notice.event.key.size() + notice.event.payload.size();
  auto push = [this, event = std::move(notice.event)] {
    try {
      if (Ref<GstEvent> built = from_wire(event, GST_EVENT_TYPE_UPSTREAM, upstream_omissions_))
        gst_pad_push_event(GST_BASE_SINK_PAD(base_), built.release());
    } catch (const Error&) {
      upstream_omissions_.note("event", event.key, "the consumer sent it malformed");
    }
  };
  if (courier_.offer(std::move(push), size) || lost_events_++ > 0)
    return;
  poster_.send([this, name = notice.consumer.name] {
    post_warning(element(), cat("dropped ", lost_events_.exchange(0),
                                " upstream events, from consumer ", quote(name),
                                " first: 32 MiB of them are waiting for this pipeline; send fewer, "
                                "or handle them faster"));
  });
}

void Sink::warn(const std::string& text) {
  if (!poster_.offer([this, text] { post_warning(element(), text); }, text.size()))
    GST_WARNING_OBJECT(base_, "too many warnings wait for the bus: %s", text.c_str());
}

void Sink::warn_if_running(const std::string& text) {
  const std::lock_guard lock(mutex_);
  if (run_)
    warn(text);
}

void Sink::announce(const char* signal, const wire::ConsumerStatus& client,
                    const std::string& reason) {
  courier_.send([this, signal, client, reason] {
    const Ref<GstStructure> fields = structure_of(client);
    if (!reason.empty())
      gst_structure_set(fields.get(), "reason", G_TYPE_STRING, reason.c_str(), nullptr);
    GST_INFO_OBJECT(base_, "%s: %" GST_PTR_FORMAT, signal, fields.get());
    g_signal_emit_by_name(base_, signal, fields.get());
    g_object_notify(G_OBJECT(base_), "num-clients");
  });
}

}  // namespace cudaipc::gst
