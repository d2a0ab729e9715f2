// SPDX-License-Identifier: LGPL-2.1-or-later
#include "os/poller.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>

#include <algorithm>
#include <climits>

#include "os/link_mutex.h"

namespace cudaipc {
namespace {

int timeout_ms(Time deadline) {
  if (deadline == never)
    return -1;
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
  return static_cast<int>(std::clamp<int64_t>(left.count(), 0, INT_MAX));
}

}  // namespace

void wait_for(std::span<pollfd> fds, Time deadline) {
  assert(!LinkMutex::is_any_held());
  // poll() refuses more entries than RLIMIT_NOFILE. Its callers loop, and must not spin then.
  if (poll(fds.data(), fds.size(), timeout_ms(deadline)) < 0 && errno != EINTR)
    poll(nullptr, 0, 10);
}

Wakeup::Wakeup() : fd_(Fd::checked(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "create an eventfd")) {}

void Wakeup::set() {
  if (!std::exchange(is_set_, true))
    eventfd_write(fd(), 1);
}

[[gnu::hot]] void Wakeup::clear() {
  eventfd_t count = 0;
  if (std::exchange(is_set_, false))
    eventfd_read(fd(), &count);
}

Alarm::Alarm() : fd_(Fd::checked(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC), "create a timer")) {}

void Alarm::set(Time time) {
  if (std::exchange(time_, time) == time)
    return;
  const int64_t ns = time == never ? 0 : Duration(time.time_since_epoch()).count();
  const itimerspec when{.it_value = {ns / std::nano::den, ns % std::nano::den}};
  timerfd_settime(fd(), TFD_TIMER_ABSTIME, &when, nullptr);
}

Poller::Poller() : fd_(Fd::checked(epoll_create1(EPOLL_CLOEXEC), "create an epoll set")) {}

void Poller::watch(int fd) {
  add(fd, EPOLLIN);
}

void Poller::watch_exclusively(int fd) {
  add(fd, EPOLLIN | EPOLLEXCLUSIVE);
}

void Poller::add(int fd, uint32_t events) {
  epoll_event event{.events = events, .data = {}};
  if (epoll_ctl(fd_.get(), EPOLL_CTL_ADD, fd, &event) < 0)
    throw_errno("watch a socket");
}

void Poller::forget(int fd) {
  epoll_ctl(fd_.get(), EPOLL_CTL_DEL, fd, nullptr);
}

[[gnu::hot]] bool Poller::wait(Time deadline) {
  epoll_event event{};
  return epoll_wait(fd_.get(), &event, 1, timeout_ms(deadline)) > 0;
}

}  // namespace cudaipc
