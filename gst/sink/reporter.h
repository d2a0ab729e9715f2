// SPDX-License-Identifier: LGPL-2.1-or-later
// Tells the sink's application what happens on the link, through signals, bus messages and upstream
// events. None of those runs on the link's own threads.
#pragma once

#include <gst/base/gstbasesink.h>

#include <atomic>
#include <mutex>

#include "common/job_queue.h"
#include "common/ref.h"
#include "common/report.h"
#include "producer/notifier.h"
#include "translate/events.h"
#include "translate/omissions.h"

namespace cudaipc::gst {

// As the signals and the stats show a consumer.
inline Ref<GstStructure> structure_of(const wire::ConsumerStatus& client) {
  return adopt(gst_structure_new(
      "client", "id", G_TYPE_UINT64, guint64{client.id}, "name", G_TYPE_STRING, client.name.c_str(),
      "uid", G_TYPE_UINT, client.uid, "lossless", G_TYPE_BOOLEAN, gboolean{client.lossless},
      "stalled", G_TYPE_BOOLEAN, gboolean{client.stalled}, "window", G_TYPE_UINT, client.window,
      "held", G_TYPE_UINT64, guint64{client.held}, "frames", G_TYPE_UINT64, guint64{client.frames},
      "skipped", G_TYPE_UINT64, guint64{client.skipped}, "route", G_TYPE_STRING,
      name_of(client.route), nullptr));
}

// Thread-safe. It lives as long as its element.
class SinkReporter {
 public:
  explicit SinkReporter(GstBaseSink* base)
      : base_(base),
        messages_(element()),
        signals_(element()),
        wake_ups_(element()),
        omissions_([this](const std::string& text, Origin origin) { warn(text, origin); }),
        upstream_omissions_(
            [this](const std::string& text, Origin origin) { warn(text, origin); }) {}

  void open() {
    has_failed_ = false;
    omissions_.forget();
    upstream_omissions_.forget();
    const std::lock_guard lock(mutex_);
    is_open_ = true;
  }

  // Returns once the last bus message is posted.
  void close() {
    {
      const std::lock_guard lock(mutex_);
      is_open_ = false;
    }
    messages_.deliver();
  }

  // The producer's observer. It runs under the producer's mutex.
  void observe(ProducerNotice notice) {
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

  // Posts the first error of a run, on this thread.
  void report_failure(const Error& error) {
    if (!has_failed_.exchange(true))
      post_error(element(), error);
  }

  void warn(const std::string& text, Origin origin) {
    const auto post = [this, text, origin] { post_warning(element(), text, origin); };
    const std::lock_guard lock(mutex_);
    if (is_open_ && !messages_.offer(post, text.size()))
      GST_WARNING("too many warnings wait for the bus: %s", text.c_str());
  }

  // gst-launch-1.0 shows only the details of such a message.
  void inform(const std::string& text) {
    messages_.send([this, text] {
      gst_element_message_full(element(), GST_MESSAGE_INFO, GST_RESOURCE_ERROR,
                               GST_RESOURCE_ERROR_BUSY, g_strdup(text.c_str()),
                               g_strdup(text.c_str()), __FILE__, "inform", __LINE__);
    });
  }
  Omissions& omissions() { return omissions_; }
  // An application stops reading its bus at EOS. The wait has a limit, because a synchronous bus
  // handler may want the locks that the streaming thread holds.
  void await_messages() { messages_.wait_until_idle(std::chrono::seconds(1)); }

  guint client_count() const { return client_count_; }
  // While set, a consumer that becomes ready signals the base class's preroll condition.
  void set_awaiting_clients(bool awaiting) { awaits_clients_ = awaiting; }

 private:
  GstElement* element() const { return GST_ELEMENT_CAST(base_); }
  void announce(const char* signal, const wire::ConsumerStatus& client, const std::string& reason) {
    signals_.send([this, signal, client, reason] {
      const Ref<GstStructure> fields = structure_of(client);
      if (!reason.empty())
        gst_structure_set(fields.get(), "reason", G_TYPE_STRING, reason.c_str(), nullptr);
      g_signal_emit_by_name(base_, signal, fields.get());
      g_object_notify(G_OBJECT(base_), "num-clients");
    });
  }

  void pass_upstream(ProducerNotice notice) {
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
      post_warning(
          element(),
          cat("dropped ", lost_events_.exchange(0), " upstream events, from consumer ", quote(name),
              " first: 32 MiB of them are waiting for this pipeline; send fewer, "
              "or handle them faster"));
    });
  }

  GstBaseSink* base_;
  JobQueue messages_;  // close() waits for these.
  JobQueue signals_;   // And events. Their handlers may themselves wait for a stop.
  JobQueue wake_ups_;  // These must not queue behind the application's handlers.
  Omissions omissions_;
  // Only so many names are reported, and a consumer must not be able to use up those of the sink.
  Omissions upstream_omissions_;
  std::atomic<uint64_t> lost_events_{0};  // From consumers, since the last warning.
  std::atomic<guint> client_count_{0};
  std::atomic<bool> has_failed_{false};
  std::atomic<bool> awaits_clients_{false};

  // Guards is_open_. It is taken after the producer's mutex, and before a job queue's.
  std::mutex mutex_;
  bool is_open_ = false;
};

}  // namespace cudaipc::gst
