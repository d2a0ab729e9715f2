// SPDX-License-Identifier: LGPL-2.1-or-later
#pragma once

namespace cudaipc {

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
