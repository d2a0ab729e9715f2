// SPDX-License-Identifier: LGPL-2.1-or-later
#include "os/link_mutex.h"

namespace cudaipc {
namespace {

thread_local bool holds_a_link_mutex = false;

}  // namespace

[[gnu::hot]] void LinkMutex::lock() {
  assert(!holds_a_link_mutex);
  mutex_.lock();
  holds_a_link_mutex = true;
}

[[gnu::hot]] void LinkMutex::unlock() {
  holds_a_link_mutex = false;
  mutex_.unlock();
}

bool LinkMutex::is_any_held() {
  return holds_a_link_mutex;
}

}  // namespace cudaipc
