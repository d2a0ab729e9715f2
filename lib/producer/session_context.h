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
  Inbox inbox;
  uint64_t skipped = 0;            // Drops, also of sessions that are gone.
  uint64_t lossless_releases = 0;  // While this grows, memory is on its way back.
  bool has_closed_session = false;
  std::atomic<size_t> takers{0};  // Sessions that take frames. It may be read with no lock.
  Garbage garbage;
  Leases leases{slots, garbage, notifier.log()};
};

}  // namespace cudaipc
