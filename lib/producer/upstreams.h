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
  void note(const std::weak_ptr<const Upstream>& upstream);
  // By address.
  std::vector<wire::Upstream> names() const;

  // Call these two with no lock held.
  void send(const wire::ToProducer& message) const;
  // For as long as we wait for a consumer. Returns when to call it again.
  Time say_waiting();

 private:
  std::vector<std::shared_ptr<const Upstream>> connected() const;

  mutable std::mutex mutex_;
  std::set<std::weak_ptr<const Upstream>, std::owner_less<>> known_;
  Time next_word_;
};

}  // namespace cudaipc
