// SPDX-License-Identifier: LGPL-2.1-or-later
#include "os/fd.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/resource.h>

#include <algorithm>
#include <mutex>
#include <set>
#include <vector>

namespace cudaipc {
namespace {

// Every descriptor that an Fd owns. Never destroyed, since service threads can outlive main().
class Registry {
 public:
  static Registry& get() {
    static auto* const registry = new Registry;
    [[maybe_unused]] static const int watching =
        pthread_atfork([] { registry->mutex_.lock(); }, [] { registry->mutex_.unlock(); },
                       [] {
                         registry->disinherit();
                         registry->mutex_.unlock();
                       });
    return *registry;
  }

  void add(int fd) {
    const std::lock_guard lock(mutex_);
    fds_.insert(fd);
  }

  void remove(int fd) {
    const std::lock_guard lock(mutex_);
    fds_.erase(fd);
  }

 private:
  // The numbers stay taken, so that their owners in the child cannot close somebody else's.
  void disinherit() {
    const int blank = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    for (const int fd : fds_)
      dup3(blank, fd, O_CLOEXEC);
    close(blank);
    // A daemon closes what it has inherited, and reuses the numbers before it forks again.
    fds_.clear();
  }

  std::mutex mutex_;  // Guards fds_. No other lock is taken under it.
  std::set<int> fds_;
};

}  // namespace

// Delegating, so that the descriptor is closed if this throws.
Fd::Fd(int fd) : Fd() {
  fd_ = fd;
  if (fd >= 0)
    Registry::get().add(fd);
}

void Fd::close_owned() const {
  Registry::get().remove(fd_);
  close(fd_);
}

bool can_open_descriptors(size_t count) {
  std::vector<Fd> trial(count);
  for (Fd& fd : trial) {
    fd = Fd(eventfd(0, EFD_CLOEXEC));
    if (!fd)
      return false;
  }
  return true;
}

// The kernel hands out the lowest free number, so the newest one tells how many remain.
bool takes_from_the_reserve(const Fd& newest) {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  const rlim_t reserve = std::min<rlim_t>(16, limit.rlim_cur / 4);
  return std::cmp_greater_equal(newest.get(), limit.rlim_cur - reserve);
}

}  // namespace cudaipc
