// SPDX-License-Identifier: LGPL-2.1-or-later
// Runs jobs in order on one of GStreamer's threads, to pass the link's notices on. A
// signal handler may block or change the element's state, which the link's own threads must not do.
#pragma once

#include <gst/gst.h>

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>

namespace cudaipc::gst {

class JobQueue {
 public:
  // The queue is part of the element, which is kept alive while jobs wait.
  explicit JobQueue(GstElement* element) : element_(element) {}

  // Never blocks.
  void send(std::function<void()> job);
  // For a job that a peer causes, and that keeps `size` bytes. False if too many are waiting.
  bool offer(std::function<void()> job, size_t size);

  // Returns once the jobs sent so far have run, here if need be. So it is only for jobs that post
  // messages, which any streaming thread may do.
  void deliver();
  // Waits for GStreamer's thread to run them.
  void wait_until_idle(std::chrono::milliseconds limit);

 private:
  struct Job {
    std::function<void()> run;
    size_t weight = 0;
  };

  void enqueue(Job job);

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
