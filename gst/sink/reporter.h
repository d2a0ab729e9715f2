// SPDX-License-Identifier: LGPL-2.1-or-later
// Tells the sink's application what happens on the link, through signals, bus messages and upstream
// events. None of those runs on the link's own threads.
#pragma once

#include <gst/base/gstbasesink.h>

#include <atomic>
#include <mutex>

#include "common/job_queue.h"
#include "common/ref.h"
#include "producer/notifier.h"
#include "translate/omissions.h"

namespace cudaipc::gst {

// As the signals and the stats show a consumer.
Ref<GstStructure> structure_of(const wire::ConsumerStatus& client);

// Thread-safe. It lives as long as its element.
class SinkReporter {
 public:
  explicit SinkReporter(GstBaseSink* base);

  void open();
  // Returns once the last bus message is posted.
  void close();

  // The producer's observer. It runs under the producer's mutex.
  void observe(ProducerNotice notice);
  // Posts the first error of a run, on this thread.
  void report_failure(const Error& error);
  void warn(const std::string& text, Origin origin);
  Omissions& omissions() { return omissions_; }
  // An application stops reading its bus at EOS. The wait has a limit, because a synchronous bus
  // handler may want the locks that the streaming thread holds.
  void await_messages() { messages_.wait_until_idle(std::chrono::seconds(1)); }

  guint client_count() const { return client_count_; }
  // While set, a consumer that becomes ready signals the base class's preroll condition.
  void set_awaiting_clients(bool awaiting) { awaits_clients_ = awaiting; }

 private:
  GstElement* element() const { return GST_ELEMENT_CAST(base_); }
  void announce(const char* signal, const wire::ConsumerStatus& client, const std::string& reason);
  void pass_upstream(ProducerNotice notice);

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
