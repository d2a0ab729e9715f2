// SPDX-License-Identifier: LGPL-2.1-or-later
// A producer before this process, as the producers in this process that pass its frames on see it.
#pragma once

#include <atomic>
#include <memory>

#include "os/clock.h"
#include "wire/messages.h"

namespace cudaipc {

// It lives as long as the connection to that producer.
struct Upstream {
  class Replier {
   public:
    // Sends it, if that connection is still open and has room. Call it with no lock held.
    virtual void reply(uint64_t connection, const wire::ToProducer& message) = 0;

   protected:
    ~Replier() = default;
  };

  void reply(const wire::ToProducer& message) const {
    if (const std::shared_ptr<Replier> alive = replier.lock())
      alive->reply(connection, message);
  }

  void ask_for_read_only() const {
    if (!std::atomic_ref(knows_of_read_only).exchange(true))
      reply(wire::ReadOnly{});
  }

  wire::Upstream name;
  Duration patience{};  // After which it takes us for stalled. Zero if it never does.
  std::weak_ptr<Replier> replier;
  uint64_t connection = 0;
  mutable bool knows_of_read_only = false;  // Atomic.
};

}  // namespace cudaipc
