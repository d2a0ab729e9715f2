// SPDX-License-Identifier: LGPL-2.1-or-later
// Waits for fences on a thread of its own, so that no streaming thread has to.
#pragma once

#include <functional>
#include <thread>

#include "memory/device.h"
#include "os/clock.h"

namespace cudaipc {

// Thread-safe. Its lock is the last in any order: no callback runs under it.
class FenceQueue {
 public:
  // Gets null, or why the fence failed. It runs on the queue's thread, and may own the queue.
  using Done = std::function<void(const Error*)>;

  // While fences take no longer than `longest_poll`, the thread polls for them. The GPU's interrupt
  // would take about 50 microseconds to wake it.
  explicit FenceQueue(Duration longest_poll = {});
  FenceQueue(const FenceQueue&) = delete;
  // Waits for every fence, unless it runs on the queue's own thread.
  ~FenceQueue();

  // Callbacks run in the order of these calls. The thread starts with the first.
  void push(std::unique_ptr<Fence> fence, Done done);

  // From now on the thread ends whenever it has nothing to wait for. Returns whether it has ended
  // by the deadline.
  bool finish(Time deadline);

 private:
  struct State;

  const std::shared_ptr<State> state_;
};

}  // namespace cudaipc
