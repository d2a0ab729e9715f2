// SPDX-License-Identifier: LGPL-2.1-or-later
// What the sessions of one producer share.
#pragma once

#include <atomic>

#include "producer/leases.h"
#include "producer/notifier.h"
#include "slots/allocator.h"
#include "slots/rate_grid.h"
#include "transport/transport.h"

namespace cudaipc {

class ClientSession;

struct SessionContext {
  Allocator& slots;
  ProducerNotifier& notifier;
  Duration stall_timeout;
  // It must have the session join, be informed, be refused or close.
  std::function<void(ClientSession&, const wire::Hello&)> on_hello;
  // Null for a frame interval of 0.
  std::function<std::shared_ptr<const RateGrid>(uint64_t)> grid_for;
  bool allows_lossless = true;
  bool is_patient_with_files = true;  // The stall timeout is only for live streams.

  wire::Terms terms;           // Those that all have in common.
  wire::FrameOrigin passed;    // See wire::Passed.
  bool has_new_terms = false;  // The sessions hear of them when the mutex is next unlocked.
  // These two may be read with no lock. The first is a copy of the term.
  std::atomic<bool> is_awaited{false};
  std::atomic<uint32_t> readers_of_results{0};
  // Some consumer does, or the stage behind it. It may be read with no lock.
  std::atomic<bool> wants_read_only{false};
  uint64_t skipped = 0;  // Drops, also of sessions that are gone.
  // While this grows, memory is on its way back from lossless consumers.
  uint64_t signs_of_life = 0;
  bool has_closed_session = false;
  std::atomic<size_t> takers{0};  // Sessions that take frames. It may be read with no lock.
  // Consumers' events go here if there is a list, and otherwise to the observer.
  std::optional<std::vector<wire::Event>> events_for_upstream;
  void set_awaited() {
    has_new_terms |= !std::exchange(terms.is_awaited, true);
    is_awaited = true;
  }
  // For a lossless consumer. Zero is for ever.
  Duration patience() const {
    return is_patient_with_files && !terms.is_live ? Duration() : stall_timeout;
  }

  Leases leases{slots, notifier.log()};
};

}  // namespace cudaipc
