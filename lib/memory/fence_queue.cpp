// SPDX-License-Identifier: LGPL-2.1-or-later
#include "memory/fence_queue.h"

#include <condition_variable>
#include <deque>
#include <mutex>
#include <optional>

#include "os/thread.h"

namespace cudaipc {

struct FenceQueue::State {
  struct Entry {
    std::unique_ptr<Fence> fence;
    Done done;
  };

  void await(Fence& fence) {
    const Time polls_until = Clock::now() + longest_poll;
    if (last_was_short)
      fence.poll(polls_until);
    fence.wait();
    last_was_short = Clock::now() < polls_until;
  }

  void complete(Entry entry) try {
    std::optional<Error> failure;
    try {
      await(*entry.fence);
    } catch (const std::exception& error) {
      failure = Error::from(error);
    }
    entry.done(failure ? &*failure : nullptr);
  } catch (const std::bad_alloc&) {
    // What the fence covered stays held, which is safe, and the process goes on.
    return;
  }

  void run() {
    std::unique_lock lock(mutex);
    for (;;) {
      changed.wait(lock, [this] { return is_finishing || !pending.empty(); });
      if (pending.empty())
        break;
      Entry entry = std::move(pending.front());
      pending.pop_front();
      lock.unlock();
      complete(std::move(entry));
      lock.lock();
    }
    is_running = false;
    changed.notify_all();
  }

  const Duration longest_poll;
  bool last_was_short = false;  // The thread's own.

  std::mutex mutex;  // Guards all that follows.
  std::condition_variable changed;
  std::deque<Entry> pending;
  bool is_finishing = false;
  bool is_running = false;
  std::thread thread;
};

FenceQueue::FenceQueue(Duration longest_poll) : state_(new State{longest_poll}) {}

FenceQueue::~FenceQueue() {
  std::unique_lock lock(state_->mutex);
  if (state_->thread.get_id() == std::this_thread::get_id()) {
    state_->is_finishing = true;
    state_->thread.detach();
    return;
  }
  lock.unlock();
  finish(never);
}

void FenceQueue::push(std::unique_ptr<Fence> fence, Done done) {
  {
    const std::lock_guard lock(state_->mutex);
    if (!state_->is_running) {
      if (state_->thread.joinable())
        state_->thread.join();
      state_->thread = spawn("cudaipc-fence", [state = state_] { state->run(); });
      state_->is_running = true;
    }
    state_->pending.push_back({std::move(fence), std::move(done)});
  }
  state_->changed.notify_all();
}

bool FenceQueue::finish(Time deadline) {
  std::unique_lock lock(state_->mutex);
  state_->is_finishing = true;
  state_->changed.notify_all();
  if (!state_->changed.wait_until(lock, deadline, [this] { return !state_->is_running; }))
    return false;
  if (state_->thread.joinable())
    state_->thread.join();
  return true;
}

}  // namespace cudaipc
