// SPDX-License-Identifier: LGPL-2.1-or-later
#include "consumer/core.h"

#include "os/link_mutex.h"

namespace cudaipc {

[[gnu::hot]] void ConsumerCore::release(const Hold& hold, std::shared_ptr<Device> device,
                                        Work&& work) {
  Lock lock(mutex);
  hold.connection->take_back(hold);
  if (!device || !work.may_be_fenced_later)
    return release_after(lock, {&hold, 1}, std::move(device), std::move(work));

  while (!batcher.takes(*device, work))
    flush_releases(lock);
  // With frames waiting, the producer is ahead and loses nothing by the delay. The service thread
  // flushes when its nap ends, in case the receiver does not come back.
  const bool can_wait = service_is_napping && subscription.queue().frames() > 0 &&
                        batcher.may_grow(hold.connection->window());
  if (!can_wait && batcher.empty())
    return release_after(lock, {&hold, 1}, std::move(device), std::move(work));
  batcher.add(hold, std::move(device), std::move(work));
  if (!can_wait)
    flush_releases(lock);
}

void ConsumerCore::release_share(std::shared_ptr<void> share, Connection& connection,
                                 Device* device, const Work& work) {
  // If the fence fails, the work may still be reading: the share is never dropped.
  auto* kept = new std::shared_ptr<void>(std::move(share));
  const auto conclude_share = [this, kept](const Error* failure) {
    if (!failure)
      return delete kept;
    const Lock lock(mutex);
    subscription.fail(*failure);
  };
  try {
    if (std::unique_ptr<Fence> fence = device ? device->fence(work) : nullptr) {
      return after_fence(std::move(fence), connection, conclude_share);
    }
  } catch (const Error& error) {
    return conclude_share(&error);
  }
  conclude_share(nullptr);
}

void ConsumerCore::reply(uint64_t connection, const wire::ToProducer& message) {
  const Lock lock(mutex);
  if (subscription.current() && subscription.current()->serial() == connection)
    subscription.send(message);
}

[[gnu::hot]] void ConsumerCore::answer_questions(Lock& lock) {
  while (const std::optional<Location> gpu = subscription.question()) {
    const Router::Verdict verdict = [&] {
      const Unlocked unlocked(lock);
      return router.judge(*gpu);
    }();
    subscription.answer(*gpu, verdict);
  }
}

void ConsumerCore::flush_releases(Lock& lock) {
  if (batcher.empty())
    return;
  ReleaseBatcher::Batch batch = batcher.take();
  release_after(lock, batch.holds, std::move(batch.device), std::move(batch.work));
}

[[gnu::hot]] void ConsumerCore::release_after(Lock& lock, std::span<const Hold> holds,
                                              std::shared_ptr<Device> device, Work&& work) {
  lock.unlock();
  std::optional<Error> failure;
  bool is_pending = false;
  try {
    if (std::unique_ptr<Fence> fence = device ? device->fence(work) : nullptr) {
      CUDAIPC_LOG(notifier.log(), debug, "frame ", holds.back().sequence,
                  " stays held until the GPU work on it is complete");
      after_fence(
          std::move(fence), *holds.back().connection,
          [this, kept = std::vector(holds.begin(), holds.end())](const Error* late_failure) {
            const Lock late_lock(mutex);
            conclude(kept, late_failure);
          });
      is_pending = true;
    }
  } catch (const std::exception& error) {
    failure = Error::from(error);
  }
  // Either may be the last owner of something in the driver.
  work.policy.reset();
  device.reset();
  lock.lock();
  if (!is_pending)
    conclude(holds, failure ? &*failure : nullptr);
}

void ConsumerCore::after_fence(std::unique_ptr<Fence> fence, Connection& connection,
                               FenceQueue::Done done) {
  fences_.push(std::move(fence), [this, &connection, done = std::move(done),
                                  start = Clock::now()](const Error* failure) {
    Lock lock(mutex);
    connection.fence_waits.add(Clock::now() - start);
    lock.unlock();
    done(failure);
  });
}

// If the fence has failed, the work may still be reading: the frames stay held.
void ConsumerCore::conclude(std::span<const Hold> holds, const Error* failure) {
  if (failure)
    subscription.fail(*failure);
  else
    subscription.intake().release(holds);
}

}  // namespace cudaipc
