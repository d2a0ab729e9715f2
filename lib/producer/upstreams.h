// SPDX-License-Identifier: LGPL-2.1-or-later
// The producers whose frames a stage has passed on, for as long as it is connected to them.
#pragma once

#include <memory>
#include <mutex>
#include <set>

#include "wire/messages.h"

namespace cudaipc {

// Thread-safe. No lock is taken under its own.
class Upstreams {
 public:
  using Shared = std::shared_ptr<const wire::Upstream>;

  void note(const Shared& upstream) {
    const std::lock_guard lock(mutex_);
    if (known_.insert(upstream).second)
      std::erase_if(known_, [](const auto& known) { return known.expired(); });
  }

  // By address.
  std::vector<wire::Upstream> list() const {
    std::vector<wire::Upstream> connected;
    const std::lock_guard lock(mutex_);
    for (const auto& known : known_) {
      if (const Shared upstream = known.lock())
        connected.push_back(*upstream);
    }
    std::ranges::sort(connected, {}, &wire::Upstream::address);
    return connected;
  }

 private:
  mutable std::mutex mutex_;
  std::set<std::weak_ptr<const wire::Upstream>, std::owner_less<>> known_;
};

}  // namespace cudaipc
