// SPDX-License-Identifier: LGPL-2.1-or-later
#include "common/job_queue.h"

#include <utility>

#include "common/report.h"

namespace cudaipc::gst {

void JobQueue::send(std::function<void()> job) {
  const std::lock_guard lock(mutex_);
  enqueue({std::move(job)});
}

bool JobQueue::offer(std::function<void()> job, size_t size) {
  constexpr size_t most_bytes = size_t{32} << 20U;
  constexpr size_t overhead = 256;
  const std::lock_guard lock(mutex_);
  if (weight_ + size + overhead > most_bytes)
    return false;
  enqueue({std::move(job), size + overhead});
  return true;
}

void JobQueue::enqueue(Job job) {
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

void JobQueue::wait_until_idle(std::chrono::milliseconds limit) {
  std::unique_lock lock(mutex_);
  went_idle_.wait_for(lock, limit, [this] { return !is_scheduled_; });
}

void JobQueue::deliver() {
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

}  // namespace cudaipc::gst
