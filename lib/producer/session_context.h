// SPDX-License-Identifier: LGPL-2.1-or-later
// What the sessions of one producer share.
#pragma once

#include <atomic>

#include "producer/leases.h"
#include "producer/notifier.h"
#include "slots/allocator.h"
#include "transport/transport.h"

namespace cudaipc {

class ClientSession;

struct SessionContext {
  Allocator& slots;
  ProducerNotifier& notifier;
  Duration stall_timeout;
  // It must have the session join, be informed, be refused or close.
  std::function<void(ClientSession&, const wire::Hello&)> on_hello;
  uint64_t skipped = 0;  // Drops, also of sessions that are gone.
  // While this grows, memory is on its way back from lossless consumers.
  uint64_t signs_of_life = 0;
  bool has_closed_session = false;
  std::atomic<size_t> takers{0};  // Sessions that take frames. It may be read with no lock.
  // Consumers' events go here if there is a list, and otherwise to the observer.
  std::optional<std::vector<wire::Event>> events_for_upstream;
  Leases leases{slots, notifier.log()};
};

}  // namespace cudaipc
