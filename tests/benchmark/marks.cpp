// SPDX-License-Identifier: LGPL-2.1-or-later
// These stand in front of the C library's functions, so the product needs no instrumentation.

#include "benchmark/marks.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <mutex>
#include <vector>

#include "os/clock.h"
#include "os/text.h"

namespace {

enum Mark { sending, woken };
constexpr std::array names{"sending", "woken"};

std::atomic<bool> is_noting{false};
std::mutex mutex;  // Guards times.
std::array<std::vector<int64_t>, names.size()> times;

void note(Mark mark) {
  if (!is_noting.load(std::memory_order_relaxed))
    return;
  const std::lock_guard lock(mutex);
  times.at(mark).push_back(cudaipc::monotonic_ns());
}

}  // namespace

extern "C" ssize_t sendmsg(int fd, const msghdr* message, int flags) {
  note(sending);
  return syscall(SYS_sendmsg, fd, message, flags);
}

extern "C" int eventfd_write(int fd, eventfd_t value) {
  note(sending);
  return syscall(SYS_write, fd, &value, sizeof value) < 0 ? -1 : 0;
}

extern "C" int epoll_wait(int fd, epoll_event* events, int most, int timeout) {
  const auto ready =
      static_cast<int>(syscall(SYS_epoll_pwait, fd, events, most, timeout, nullptr, 0));
  if (ready > 0 && timeout != 0)
    note(woken);
  return ready;
}

std::string cudaipc::test::take_marks(bool keep_noting) {
  const std::lock_guard lock(mutex);
  is_noting = keep_noting;
  std::string text;
  for (size_t mark = 0; mark < names.size(); ++mark) {
    text += cat(mark > 0 ? ",\"" : "{\"", names.at(mark), "\":[0");
    for (const int64_t time : times.at(mark))
      text += ',' + std::to_string(time);
    text += ']';
    times.at(mark).clear();
  }
  return text + '}';
}
