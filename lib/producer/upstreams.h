// SPDX-License-Identifier: LGPL-2.1-or-later
// The producers whose frames a stage has passed on, for as long as it is connected to them.
#pragma once

#include <mutex>
#include <set>

#include "slots/upstream.h"

namespace cudaipc {

// Thread-safe. No lock is taken under its own.
class Upstreams {
 public:
  void note(const std::weak_ptr<const Upstream>& upstream) {
    const std::lock_guard lock(mutex_);
    if (!known_.insert(upstream).second)
      return;
    std::erase_if(known_, [](const auto& known) { return known.expired(); });
    next_word_ = {};
  }

  // By address.
  std::vector<wire::Upstream> names() const {
    std::vector<wire::Upstream> names;
    for (const auto& upstream : connected())
      names.push_back(upstream->name);
    std::ranges::sort(names, {}, &wire::Upstream::address);
    return names;
  }

  // Call these two with no lock held.
  void send(const wire::ToProducer& message) const {
    for (const auto& upstream : connected())
      upstream->reply(message);
  }

  // For as long as we wait for a consumer. Returns when to call it again.
  Time say_waiting() {
    const Time now = Clock::now();
    const Time soon = now + std::chrono::milliseconds(1);
    {
      const std::lock_guard lock(mutex_);
      if (now < next_word_)
        return next_word_;
      // Before the list is read, so that one which is noted meanwhile is not missed.
      next_word_ = soon;
    }
    Time next = never;
    for (const auto& upstream : connected()) {
      if (upstream->patience == Duration::zero())
        continue;
      upstream->reply(wire::Waiting{});
      // Several times in each timeout, so that one late word does no harm.
      next = std::min(next, std::max(now + upstream->patience / 4, soon));
    }
    const std::lock_guard lock(mutex_);
    return next_word_ = next_word_ == soon ? next : std::min(next_word_, next);
  }

 private:
  std::vector<std::shared_ptr<const Upstream>> connected() const {
    std::vector<std::shared_ptr<const Upstream>> alive;
    const std::lock_guard lock(mutex_);
    for (const auto& known : known_) {
      if (auto upstream = known.lock())
        alive.push_back(std::move(upstream));
    }
    return alive;
  }

  mutable std::mutex mutex_;
  std::set<std::weak_ptr<const Upstream>, std::owner_less<>> known_;
  Time next_word_;
};

}  // namespace cudaipc
