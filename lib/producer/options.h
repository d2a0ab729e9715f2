// SPDX-License-Identifier: LGPL-2.1-or-later
// How a producer is set up.
#pragma once

#include "os/address.h"
#include "producer/admission.h"
#include "producer/notifier.h"

namespace cudaipc {

inline constexpr Duration usual_stall_timeout = std::chrono::seconds(5);

struct ProducerOptions {
  std::string address = default_address;
  Admission admission;
  // Zero waits for ever. Unset does that for a stream that is not live.
  std::optional<Duration> stall_timeout;
  std::optional<uint32_t> min_clients;  // Unset is 1 for such a stream.
  bool is_live = true;                  // Until Producer::set_live().
  bool keep_last = false;
  Duration history{};
  // Consumers' events go to the producers before this one, and not to the observer.
  bool passes_events_upstream = false;
  PoolType pool_type = PoolType::automatic;
  // Where its frames are likely to be, so that consumers can say early how they are to get them.
  Location expected_location;
  // Called under the producer's mutex: it must neither block nor call back. Not called after the
  // producer is destroyed.
  ProducerNotifier::Observer observer;
  Log log;
};

}  // namespace cudaipc
