// SPDX-License-Identifier: LGPL-2.1-or-later
#include "consumer/receiver_wait.h"

namespace cudaipc {
namespace {

using Lock = ConsumerCore::Lock;
using Way = ConsumerNotifier::Way;

// Any value beyond this polls all the time anyway, and could overflow a time.
constexpr Duration longest_ahead = std::chrono::hours(24);

}  // namespace

ReceiverWait::ReceiverWait(ConsumerCore& core) : core_(core), busy_left_(core.options.busy_poll) {
  if (core.options.wake_ahead > Duration::zero())
    core.notifier.receiver_poller().watch(alarm_.emplace().fd());
}

[[gnu::hot]] void ReceiverWait::begin() {
  if (busy_left_ > Duration::zero())
    busy_until_ = deadline_after(busy_left_);
  if (const std::optional<Time> due = alarm_ ? cadence_.next_arrival() : std::nullopt) {
    const Duration ahead = std::min(core_.options.wake_ahead, longest_ahead);
    ahead_from_ = *due - ahead;
    ahead_until_ = *due + ahead;
  }
}

void ReceiverWait::note_timeout() {
  busy_left_ = busy_until_ - Clock::now();
}

[[gnu::hot]] void ReceiverWait::note_arrival(Time time) {
  busy_left_ = core_.options.busy_poll;
  if (alarm_)
    cadence_.note_arrival(time);
}

[[gnu::hot]] void ReceiverWait::wait(Lock& lock, Time deadline) {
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

[[gnu::hot]] void ReceiverWait::poll_ring(Lock& lock, const Lookout& lookout, Time until) {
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

[[gnu::hot]] void ReceiverWait::sleep(Lock& lock, Time until) {
  ConsumerNotifier& notifier = core_.notifier;
  Subscription& subscription = core_.subscription;
  if (std::exchange(socket_is_unchecked_, false) && subscription.current())
    subscription.check_socket(*subscription.current());
  notifier.receiver_will_wait(Way::sleeps);
  subscription.update_wake();
  if (subscription.has_input())
    until = Time();
  Poller& poller = notifier.receiver_poller();
  lock.unlock();
  socket_is_unchecked_ = poller.wait(until);
  lock.lock();
  notifier.receiver_has_woken();
  subscription.update_wake();
}

}  // namespace cudaipc
