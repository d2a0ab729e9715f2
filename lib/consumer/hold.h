// SPDX-License-Identifier: LGPL-2.1-or-later
// What a consumer knows of a frame that it holds.
#pragma once

#include <map>
#include <memory>

#include "memory/device.h"
#include "os/clock.h"
#include "wire/messages.h"

namespace cudaipc {

class Connection;
struct RemotePool;

struct RemoteSlot {
  wire::Slot description;
  RemotePool* pool = nullptr;
  Pointer data = nullptr;
  // For a user on another GPU than the slot: what stands in for it on each, and what pins it.
  std::map<Uuid, std::shared_ptr<uint8_t>> twins;
  std::shared_ptr<void> pin;
  std::shared_ptr<uint8_t>
      private_twin;  // On its own GPU, for a user who could otherwise write to it.
  std::shared_ptr<void> attachment;
};

// One frame that the producer must not reuse yet.
struct Hold {
  Connection* connection = nullptr;
  wire::Sequence sequence = 0;
  RemoteSlot* slot = nullptr;           // Null for an empty frame.
  wire::SlotId shared = wire::no_slot;  // See shared_place().
  std::vector<RemoteSlot*> tensors;
  bool is_on_gpu = false;    // Some part of it.
  bool is_rerouted = false;  // It has been downloaded, or is to be copied from its GPU.
  bool is_passed_on = false;
  Time arrived;
};

// How a received frame stands to the others.
struct Standing {
  // At this hop, frames were dropped before it, or published before we joined.
  bool follows_drop = false;
  bool follows_gap = false;  // The same at any hop, or a producer has restarted.
  bool is_first = false;     // Of its connection.
  // Keeping it leaves no room for the next frame, or for the next burst of packets.
  bool fills_window = false;
};

}  // namespace cudaipc
