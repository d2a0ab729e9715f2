// SPDX-License-Identifier: LGPL-2.1-or-later
// Wakes a thread of another process, sooner than a socket does. No peer can make a ring block.
//
// The ringer keeps an eventfd to itself, and gives away an epoll set that watches it. A peer that
// had the eventfd could fill its counter and clear its O_NONBLOCK. One that had a pipe's read end
// could keep the pipe locked, by splicing it into a full socket. Either would stop the next write.
#pragma once

#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <optional>

#include "os/fd.h"

namespace cudaipc {

class Bell {
 public:
  // `ear` is for the peer, and is readable from a ring until hush(). Nothing if descriptors are
  // short.
  static std::optional<Bell> make(Fd& ear) {
    Fd counter(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    ear = Fd(epoll_create1(EPOLL_CLOEXEC));
    epoll_event each_write{.events = EPOLLIN | EPOLLET, .data = {}};
    if (!counter || !ear || takes_from_the_reserve(ear) ||
        epoll_ctl(ear.get(), EPOLL_CTL_ADD, counter.get(), &each_write) < 0)
      return std::nullopt;
    return Bell(std::move(counter));
  }

  void ring() const { eventfd_write(counter_.get(), 1); }

  // False if it is no ear.
  static bool hush(const Fd& ear) {
    epoll_event event{};
    return epoll_wait(ear.get(), &event, 1, 0) >= 0;
  }

 private:
  explicit Bell(Fd counter) : counter_(std::move(counter)) {}

  Fd counter_;
};

}  // namespace cudaipc
