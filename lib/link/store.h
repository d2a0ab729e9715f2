// SPDX-License-Identifier: LGPL-2.1-or-later
// The producer's pools and slots: the memory behind the ledger's ids.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <unordered_map>

#include "link/ledger.h"
#include "memory/device.h"

namespace cudaipc {

class Store {
 public:
  struct Pool;

  struct Slot {
    wire::Slot description;
    Pointer data = nullptr;
    Pool* pool = nullptr;
    std::shared_ptr<void> attachment;
  };

  struct Pool {
    wire::Pool description;
    std::shared_ptr<Device> device;
    std::unique_ptr<ExportedPool> memory;
    uint64_t capacity = 0;
    uint64_t bytes = 0;
    std::deque<Slot> slots;  // After `memory`, since attachments may refer to it.
  };

  // The pool that one stream's slots come from just now.
  struct Supply {
    std::shared_ptr<Device> device;
    PoolId pool = 0;
    uint64_t largest_slot = 0;
    // The slot that packets are being added to, and how much of it they fill.
    PoolId packet_pool = 0;
    SlotId packet_slot = wire::no_slot;
    uint64_t packet_bytes = 0;
  };

  explicit Store(Ledger& ledger) : ledger_(ledger) {}

  // Adds a free slot, in a new pool if the supply's is closed or full.
  void grow(Supply& supply, uint64_t size);

  Slot& slot(SlotId id) { return *slots_.at(id); }

  // A pool never returns part of its memory, so this closes those with much of it idle.
  void trim();
  void close_all();

  // Hands over a dead pool, for the caller to destroy when it holds no lock.
  std::unique_ptr<Pool> remove(PoolId id);

  uint64_t bytes() const;
  size_t slot_count() const { return slots_.size(); }

 private:
  Pool& open_pool(Supply& supply);

  Ledger& ledger_;
  std::map<PoolId, std::unique_ptr<Pool>> pools_;
  std::unordered_map<SlotId, Slot*> slots_;
  SlotId last_slot_ = wire::no_slot;
};

// The slot size for a payload whose size varies, so that slots get reused.
uint64_t slot_size_for(uint64_t payload_size);

}  // namespace cudaipc
