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

}  // namespace cudaipc
