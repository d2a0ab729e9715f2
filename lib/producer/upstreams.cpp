// SPDX-License-Identifier: LGPL-2.1-or-later
#include "producer/upstreams.h"

namespace cudaipc {

void Upstreams::note(const std::weak_ptr<const Upstream>& upstream) {
  const std::lock_guard lock(mutex_);
  if (!known_.insert(upstream).second)
    return;
  std::erase_if(known_, [](const auto& known) { return known.expired(); });
  next_word_ = {};
}

std::vector<std::shared_ptr<const Upstream>> Upstreams::connected() const {
  std::vector<std::shared_ptr<const Upstream>> alive;
  const std::lock_guard lock(mutex_);
  for (const auto& known : known_) {
    if (auto upstream = known.lock())
      alive.push_back(std::move(upstream));
  }
  return alive;
}

std::vector<wire::Upstream> Upstreams::names() const {
  std::vector<wire::Upstream> names;
  for (const auto& upstream : connected())
    names.push_back(upstream->name);
  std::ranges::sort(names, {}, &wire::Upstream::address);
  return names;
}

void Upstreams::send(const wire::ToProducer& message) const {
  for (const auto& upstream : connected())
    upstream->reply(message);
}

Time Upstreams::say_waiting() {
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

}  // namespace cudaipc
