// SPDX-License-Identifier: LGPL-2.1-or-later
// The mutex of one producer or one consumer, which checks the rules that keep a graph in one
// process from deadlock: a thread holds at most one, and neither sleeps nor allocates slots under
// it.
#pragma once

#include <cassert>
#include <mutex>

namespace cudaipc {

class LinkMutex {
 public:
  void lock();
  void unlock();

  // By this thread.
  static bool is_any_held();

 private:
  std::mutex mutex_;
};

// Unlocks for as long as it lives, so that the caller has its lock again after an exception too.
template <class Lockable>
class Unlocked {
 public:
  explicit Unlocked(Lockable& lock) : lock_(lock) { lock_.unlock(); }
  Unlocked(const Unlocked&) = delete;
  ~Unlocked() { lock_.lock(); }

 private:
  Lockable& lock_;
};

}  // namespace cudaipc
