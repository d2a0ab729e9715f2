// SPDX-License-Identifier: LGPL-2.1-or-later
// How a producer is set up.
#pragma once

#include "os/address.h"
#include "producer/admission.h"
#include "producer/notifier.h"

namespace cudaipc {

struct ProducerOptions {
  std::string address = default_address;
  Admission admission;
  Duration stall_timeout = std::chrono::seconds(5);  // Zero waits for ever.
  bool keep_last = false;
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
