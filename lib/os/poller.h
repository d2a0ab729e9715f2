// SPDX-License-Identifier: LGPL-2.1-or-later
// Waiting for descriptors.
#pragma once

#include <poll.h>

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>
#include <algorithm>
#include <climits>
#include <optional>
#include <span>

#include "os/clock.h"
#include "os/fd.h"
#include "os/link_mutex.h"

namespace cudaipc {

inline int timeout_ms(Time deadline) {
  if (deadline == never)
    return -1;
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
  return static_cast<int>(std::clamp<int64_t>(left.count(), 0, INT_MAX));
}

// Sleeps until one of `fds` is ready or the deadline passes. May return early.
inline void wait_for(std::span<pollfd> fds, Time deadline) {
  assert(!LinkMutex::is_any_held());
  // poll() refuses more entries than RLIMIT_NOFILE. Its callers loop, and must not spin then.
  if (poll(fds.data(), fds.size(), timeout_ms(deadline)) < 0 && errno != EINTR)
    poll(nullptr, 0, 10);
}

// A flag that can be polled. It remembers its state to spare system calls, so the caller
// serialises set() and clear().
class Wakeup {
 public:
  Wakeup() : fd_(Fd::checked(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "create an eventfd")) {}
  int fd() const { return fd_.get(); }
  void set() {
    if (!std::exchange(is_set_, true))
      eventfd_write(fd(), 1);
  }

  [[gnu::hot]] void clear() {
    eventfd_t count = 0;
    if (std::exchange(is_set_, false))
      eventfd_read(fd(), &count);
  }

 private:
  Fd fd_;
  bool is_set_ = false;
};

// A descriptor that is readable from a set time on. A poll's own timeout counts in milliseconds.
class Alarm {
 public:
  Alarm() : fd_(Fd::checked(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC), "create a timer")) {}
  int fd() const { return fd_.get(); }
  // Replaces the time, also one that has passed. It may be `never`.
  void set(Time time) {
    if (std::exchange(time_, time) == time)
      return;
    const int64_t ns = time == never ? 0 : Duration(time.time_since_epoch()).count();
    const itimerspec when{.it_value = {ns / std::nano::den, ns % std::nano::den}};
    timerfd_settime(fd(), TFD_TIMER_ABSTIME, &when, nullptr);
  }

 private:
  Fd fd_;
  Time time_ = never;
};

// An epoll set.
class Poller {
 public:
  Poller() : fd_(Fd::checked(epoll_create1(EPOLL_CLOEXEC), "create an epoll set")) {}
  int fd() const { return fd_.get(); }
  void watch(int fd) { add(fd, EPOLLIN); }
  // Of the pollers that watch `fd` this way, input wakes only the first, in the order of these
  // calls, that has a thread in wait(). A kernel that ignores this wakes them all, which is only
  // slower.
  void watch_exclusively(int fd) { add(fd, EPOLLIN | EPOLLEXCLUSIVE); }
  void forget(int fd) { epoll_ctl(fd_.get(), EPOLL_CTL_DEL, fd, nullptr); }
  // Returns a descriptor that is readable, if any. May return early.
  [[gnu::hot]] std::optional<int> wait(Time deadline) {
    epoll_event event{};
    if (epoll_wait(fd_.get(), &event, 1, timeout_ms(deadline)) <= 0)
      return std::nullopt;
    return int{event.data.fd};
  }

 private:
  void add(int fd, uint32_t events) {
    epoll_event event{.events = events, .data = {.fd = fd}};
    if (epoll_ctl(fd_.get(), EPOLL_CTL_ADD, fd, &event) < 0)
      throw_errno("watch a socket");
  }

  Fd fd_;
};

}  // namespace cudaipc
