// SPDX-License-Identifier: LGPL-2.1-or-later
#include "sink/reporter.h"

#include "common/report.h"
#include "translate/events.h"

namespace cudaipc::gst {

Ref<GstStructure> structure_of(const wire::ConsumerStatus& client) {
  return adopt(gst_structure_new(
      "client", "id", G_TYPE_UINT64, guint64{client.id}, "name", G_TYPE_STRING, client.name.c_str(),
      "uid", G_TYPE_UINT, client.uid, "lossless", G_TYPE_BOOLEAN, gboolean{client.lossless},
      "stalled", G_TYPE_BOOLEAN, gboolean{client.stalled}, "window", G_TYPE_UINT, client.window,
      "held", G_TYPE_UINT64, guint64{client.held}, "frames", G_TYPE_UINT64, guint64{client.frames},
      "skipped", G_TYPE_UINT64, guint64{client.skipped}, "route", G_TYPE_STRING,
      name_of(client.route), nullptr));
}

SinkReporter::SinkReporter(GstBaseSink* base)
    : base_(base),
      messages_(element()),
      signals_(element()),
      wake_ups_(element()),
      omissions_([this](const std::string& text, Origin origin) { warn(text, origin); }),
      upstream_omissions_([this](const std::string& text, Origin origin) { warn(text, origin); }) {}

void SinkReporter::open() {
  has_failed_ = false;
  omissions_.forget();
  upstream_omissions_.forget();
  const std::lock_guard lock(mutex_);
  is_open_ = true;
}

void SinkReporter::close() {
  {
    const std::lock_guard lock(mutex_);
    is_open_ = false;
  }
  messages_.deliver();
}

void SinkReporter::report_failure(const Error& error) {
  if (!has_failed_.exchange(true))
    post_error(element(), error);
}

void SinkReporter::observe(ProducerNotice notice) {
  using Kind = ProducerNotice::Kind;
  switch (notice.kind) {
    case Kind::joined:
      ++client_count_;
      return announce("client-connected", notice.consumer, {});
    case Kind::left:
      --client_count_;
      return announce("client-disconnected", notice.consumer, notice.text);
    case Kind::ready:
      return wake_ups_.send([this] {
        if (!awaits_clients_)
          return;
        GST_BASE_SINK_PREROLL_LOCK(base_);
        GST_BASE_SINK_PREROLL_BROADCAST(base_);
        GST_BASE_SINK_PREROLL_UNLOCK(base_);
      });
    case Kind::warning:
      return warn(notice.text, notice.origin);
    case Kind::failure:
      if (has_failed_.exchange(true))
        return;
      return messages_.send([this, error = Error({Errc::gpu, notice.origin}, notice.text)] {
        post_error(element(), error);
      });
    case Kind::event:
      return pass_upstream(std::move(notice));
  }
}

void SinkReporter::pass_upstream(ProducerNotice notice) {
  const size_t size = notice.event.key.size() + notice.event.payload.size();
  auto push = [this, event = std::move(notice.event)] {
    try {
      if (Ref<GstEvent> built = from_wire(event, GST_EVENT_TYPE_UPSTREAM, upstream_omissions_))
        gst_pad_push_event(GST_BASE_SINK_PAD(base_), built.release());
    } catch (const Error&) {
      upstream_omissions_.note("event", event.key, "the consumer sent it malformed");
    }
  };
  if (signals_.offer(std::move(push), size) || lost_events_++ > 0)
    return;
  messages_.send([this, name = notice.consumer.name] {
    post_warning(element(), cat("dropped ", lost_events_.exchange(0),
                                " upstream events, from consumer ", quote(name),
                                " first: 32 MiB of them are waiting for this pipeline; send fewer, "
                                "or handle them faster"));
  });
}

void SinkReporter::warn(const std::string& text, Origin origin) {
  const auto post = [this, text, origin] { post_warning(element(), text, origin); };
  const std::lock_guard lock(mutex_);
  if (is_open_ && !messages_.offer(post, text.size()))
    GST_WARNING("too many warnings wait for the bus: %s", text.c_str());
}

void SinkReporter::announce(const char* signal, const wire::ConsumerStatus& client,
                            const std::string& reason) {
  signals_.send([this, signal, client, reason] {
    const Ref<GstStructure> fields = structure_of(client);
    if (!reason.empty())
      gst_structure_set(fields.get(), "reason", G_TYPE_STRING, reason.c_str(), nullptr);
    g_signal_emit_by_name(base_, signal, fields.get());
    g_object_notify(G_OBJECT(base_), "num-clients");
  });
}

}  // namespace cudaipc::gst
