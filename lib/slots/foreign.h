// SPDX-License-Identifier: LGPL-2.1-or-later
// Another producer's memory, as a consumer offers it to the producers in its process that forward
// it.

#pragma once

#include <algorithm>
#include <memory>
#include <mutex>
#include <vector>

#include "os/fd.h"
#include "wire/messages.h"

namespace cudaipc {

// It lives until the consumer lets go of the pool. The public fields are complete before its first
// frame, and do not change after that.
class ForeignPool {
 public:
  // Has passed the pool on, and must retire it when it goes.
  class Follower {
   public:
    // It is called with no lock held.
    virtual void pool_has_gone(const ForeignPool& pool) = 0;

   protected:
    ~Follower() = default;
  };

  ForeignPool() = default;
  ForeignPool(const ForeignPool&) = delete;
  ~ForeignPool() {
    for (const std::weak_ptr<Follower>& follower : followers_) {
      if (const std::shared_ptr<Follower> alive = follower.lock())
        alive->pool_has_gone(*this);
    }
  }

  void add_follower(std::weak_ptr<Follower> follower) const {
    const std::lock_guard lock(mutex_);
    std::erase_if(followers_, [](const auto& other) { return other.expired(); });
    followers_.push_back(std::move(follower));
  }

  wire::Pool description;
  SharedFd fd;
  std::vector<SharedFd> leases;  // One for each hop, or none if the last gave none.

 private:
  mutable std::mutex mutex_;  // Guards followers_. No other lock is taken under it.
  mutable std::vector<std::weak_ptr<Follower>> followers_;
};

}  // namespace cudaipc
