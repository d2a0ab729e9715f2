// SPDX-License-Identifier: LGPL-2.1-or-later
// How the receiving thread waits for input: asleep, polling, or asleep until just before the next
// frame is due.
#pragma once

#include "consumer/cadence.h"
#include "consumer/core.h"

namespace cudaipc {

// For the receiving thread, with the consumer's mutex.
class ReceiverWait {
 public:
  explicit ReceiverWait(ConsumerCore& core) : core_(core), busy_left_(core.options.busy_poll) {
    if (core.options.wake_ahead > Duration::zero())
      core.notifier.receiver_poller().watch(alarm_.emplace().fd());
  }

  // Call it once in each receive() that has to wait, before wait().
  [[gnu::hot]] void begin() {
    if (busy_left_ > Duration::zero())
      busy_until_ = deadline_after(busy_left_);
    if (const std::optional<Time> due = alarm_ ? cadence_.next_arrival() : std::nullopt) {
      const Duration ahead = std::min(core_.options.wake_ahead, longest_ahead);
      ahead_from_ = *due - ahead;
      ahead_until_ = *due + ahead;
    }
  }

  // Unlocks the mutex until there may be input. It may return early.
  [[gnu::hot]] void wait(ConsumerCore::Lock& lock, Time deadline) {
    const Time now = Clock::now();
    const Time polls_until = std::max(busy_until_, now >= ahead_from_ ? ahead_until_ : Time());
    // With input waiting it takes the slower way, so that a producer which sends without end leaves
    // other threads time to take the mutex.
    const Connection* current = core_.subscription.current();
    const bool may_poll_ring = current && now < polls_until && !current->transport.has_input();
    const Lookout lookout = may_poll_ring ? current->transport.lookout() : Lookout();
    if (lookout)
      return poll_ring(lock, lookout, std::min(polls_until, deadline));

    if (alarm_)
      alarm_->set(now < ahead_from_ ? ahead_from_ : never);
    sleep(lock, deadline);
  }

  void note_timeout() { busy_left_ = busy_until_ - Clock::now(); }
  [[gnu::hot]] void note_arrival(Time time) {
    busy_left_ = core_.options.busy_poll;
    if (alarm_)
      cadence_.note_arrival(time);
  }

 private:
  using Way = ConsumerNotifier::Way;

  // Any value beyond this polls all the time anyway, and could overflow a time.
  static constexpr Duration longest_ahead = std::chrono::hours(24);

  [[gnu::hot]] void poll_ring(ConsumerCore::Lock& lock, const Lookout& lookout, Time until) {
    ConsumerNotifier& notifier = core_.notifier;
    notifier.receiver_will_wait(Way::polls);
    core_.subscription.update_wake();
    lock.unlock();
    while (!lookout.sees_input() && !notifier.receiver_is_called() && Clock::now() < until) {
    }
    lock.lock();
    notifier.receiver_has_woken();
    core_.subscription.update_wake();
  }

  [[gnu::hot]] void sleep(ConsumerCore::Lock& lock, Time until) {
    ConsumerNotifier& notifier = core_.notifier;
    Subscription& subscription = core_.subscription;
    if (woken_by_ && !notifier.hush_bell(*woken_by_) && subscription.current())
      subscription.check_socket(*subscription.current());
    notifier.receiver_will_wait(Way::sleeps);
    subscription.update_wake();
    if (subscription.has_input())
      until = Time();
    Poller& poller = notifier.receiver_poller();
    lock.unlock();
    woken_by_ = poller.wait(until);
    lock.lock();
    notifier.receiver_has_woken();
    subscription.update_wake();
  }

  ConsumerCore& core_;
  Cadence cadence_;
  std::optional<Alarm> alarm_;  // Only with wake-ahead.
  // What remains of busy-poll for the next frame. A caller that waits in slices, as Python does,
  // would otherwise poll for ever on an idle link.
  Duration busy_left_;
  Time busy_until_;
  // The time around the next frame's arrival, in which wake-ahead polls.
  Time ahead_from_;
  Time ahead_until_;
  // It stays readable until the frame that it announced has been handed over.
  std::optional<int> woken_by_;
};

}  // namespace cudaipc
