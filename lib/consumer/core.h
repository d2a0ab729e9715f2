// SPDX-License-Identifier: LGPL-2.1-or-later
// A consumer's parts, and the mutex that guards them. A Consumer, its service thread and its frames
// share this, and it lives as long as the last of them.
#pragma once

#include <atomic>

#include "consumer/release_batcher.h"
#include "consumer/subscription.h"
#include "memory/fence_queue.h"
#include "os/link_mutex.h"

namespace cudaipc {

class ConsumerCore final : public Upstream::Replier {
 public:
  using Lock = std::unique_lock<LinkMutex>;

  explicit ConsumerCore(ConsumerOptions chosen)
      : options(std::move(chosen)),
        router(options.wishes),
        notifier(options.observer, options.log, options.on_news),
        subscription(options, notifier) {}

  // Releases a frame that the user had, once `work` on `device` is complete. Takes the mutex.
  void release(const Hold& hold, std::shared_ptr<Device> device, Work&& work);
  // Drops one share of a hold once `work` is complete. Takes the mutex.
  void release_share(std::shared_ptr<void> share, Connection& connection, Device* device,
                     const Work& work);
  void reply(uint64_t connection, const wire::ToProducer& message) override;
  // Answers the producers that ask about a GPU. It unlocks the mutex for a while.
  void answer_questions(Lock& lock);
  // Releases those that were kept back. It unlocks the mutex for a while.
  void flush_releases(Lock& lock);

  const ConsumerOptions options;
  Router router;
  std::atomic<uint64_t> imports{0};
  std::atomic<uint64_t> rerouted{0};  // Frames that were downloaded, or copied from another GPU.

  // Guards all that follows. The lock order is: an element's own mutex, this one, and last those of
  // whatever the observer and the log use. Nothing blocks under it, and no driver call is made.
  LinkMutex mutex;
  ConsumerNotifier notifier;
  Subscription subscription;
  ReleaseBatcher batcher;
  bool service_is_napping = false;  // It flushes the batcher when it wakes.
  bool has_stopped = false;

 private:
  void release_after(Lock& lock, std::span<const Hold> holds, std::shared_ptr<Device> device,
                     Work&& work);
  // Tallies the wait. A hold must keep `connection` alive until `done`, which gets no lock.
  void after_fence(std::unique_ptr<Fence> fence, Connection& connection, FenceQueue::Done done);
  void conclude(std::span<const Hold> holds, const Error* failure);

  FenceQueue fences_;  // Last, because its callbacks use the rest.
};

}  // namespace cudaipc
