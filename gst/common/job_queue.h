// SPDX-License-Identifier: LGPL-2.1-or-later
// Runs jobs in order on one of GStreamer's threads, to pass the link's notices on. A
// signal handler may block or change the element's state, which the link's own threads must not do.
#pragma once

#include <gst/gst.h>

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <utility>
#include "common/report.h"

namespace cudaipc::gst {

class JobQueue {
 public:
  // The queue is part of the element, which is kept alive while jobs wait.
  explicit JobQueue(GstElement* element) : element_(element) {}

  // Never blocks.
  void send(std::function<void()> job) {
    const std::lock_guard lock(mutex_);
    enqueue({std::move(job)});
  }

  // For a job that a peer causes, and that keeps `size` bytes. False if too many are waiting.
  bool offer(std::function<void()> job, size_t size) {
    constexpr size_t most_bytes = size_t{32} << 20U;
    constexpr size_t overhead = 256;
    const std::lock_guard lock(mutex_);
    if (weight_ + size + overhead > most_bytes)
      return false;
    enqueue({std::move(job), size + overhead});
    return true;
  }

  // Returns once the jobs sent so far have run, here if need be. So it is only for jobs that post
  // messages, which any streaming thread may do.
  void deliver() {
    const std::lock_guard in_order(delivery_);
    for (;;) {
      std::unique_lock lock(mutex_);
      if (jobs_.empty()) {
        is_scheduled_ = false;
        went_idle_.notify_all();
        return;
      }
      const Job job = std::move(jobs_.front());
      weight_ -= job.weight;
      jobs_.pop_front();
      lock.unlock();
      guarded(element_, false, [&] {
        job.run();
        return true;
      });
    }
  }

  // Waits for GStreamer's thread to run them.
  void wait_until_idle(std::chrono::milliseconds limit) {
    std::unique_lock lock(mutex_);
    went_idle_.wait_for(lock, limit, [this] { return !is_scheduled_; });
  }

 private:
  struct Job {
    std::function<void()> run;
    size_t weight = 0;
  };

  void enqueue(Job job) {
    weight_ += job.weight;
    jobs_.push_back(std::move(job));
    if (std::exchange(is_scheduled_, true))
      return;

    const auto run = [](auto* /*element*/, gpointer self) {
      static_cast<JobQueue*>(self)->deliver();
    };
#if GST_CHECK_VERSION(1, 28, 0)
    gst_object_call_async(GST_OBJECT_CAST(element_), run, this);
#else
    gst_element_call_async(element_, run, this, nullptr);
#endif
  }

  GstElement* element_;
  // Held while jobs run, to keep their order. It is taken before any of the element's locks.
  std::recursive_mutex delivery_;
  std::mutex mutex_;  // Guards what follows. No other lock of ours is taken under it.
  std::condition_variable went_idle_;
  std::deque<Job> jobs_;
  size_t weight_ = 0;
  bool is_scheduled_ = false;
};

}  // namespace cudaipc::gst
