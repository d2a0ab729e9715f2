// SPDX-License-Identifier: LGPL-2.1-or-later
// Waiting for descriptors.
#pragma once

#include <poll.h>

#include <span>

#include "os/clock.h"
#include "os/fd.h"

namespace cudaipc {

// Sleeps until one of `fds` is ready or the deadline passes. May return early.
void wait_for(std::span<pollfd> fds, Time deadline);

// A flag that can be polled. It remembers its state to spare system calls, so the caller
// serialises set() and clear().
class Wakeup {
 public:
  Wakeup();
  int fd() const { return fd_.get(); }
  void set();
  void clear();

 private:
  Fd fd_;
  bool is_set_ = false;
};

// A descriptor that is readable from a set time on. A poll's own timeout counts in milliseconds.
class Alarm {
 public:
  Alarm();
  int fd() const { return fd_.get(); }
  // Replaces the time, also one that has passed. It may be `never`.
  void set(Time time);

 private:
  Fd fd_;
  Time time_ = never;
};

// An epoll set.
class Poller {
 public:
  Poller();
  int fd() const { return fd_.get(); }
  void watch(int fd);
  // Of the pollers that watch `fd` this way, input wakes only the first, in the order of these
  // calls, that has a thread in wait(). A kernel that ignores this wakes them all, which is only
  // slower.
  void watch_exclusively(int fd);
  void forget(int fd);
  // True if something is readable. May return early.
  bool wait(Time deadline);

 private:
  void add(int fd, uint32_t events);

  Fd fd_;
};

}  // namespace cudaipc
