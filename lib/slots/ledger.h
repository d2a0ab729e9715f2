// SPDX-License-Identifier: LGPL-2.1-or-later
// Who holds which slot, and when a pool may go. Plain data: no I/O, no memory, no locks.
//
// A slot is free when the producer has no loan of it and no consumer holds it. A pool is open while
// it lends, closed until its loans are back, retired until its consumers let go, and then dead.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "os/clock.h"
#include "slots/window_use.h"

namespace cudaipc {

using ConsumerId = uint64_t;
using wire::PoolId;
using wire::Sequence;
using wire::SlotId;

// What must be destroyed with no lock held.
using Garbage = std::vector<std::shared_ptr<void>>;

class Ledger {
 public:
  // What a consumer must be told before it can make sense of a frame.
  struct News {
    bool pool = false;
    bool slot = false;
  };

  struct Stock {
    size_t free = 0;  // Slots of the size that was asked for.
    size_t loans = 0;
  };

  struct Settlement {
    std::vector<std::pair<ConsumerId, PoolId>> retirements;  // To be sent.
    std::vector<PoolId> dead;                                // To be destroyed.
  };

  // Pools of one `generation` are closed together. Without one, the pool is its own.
  void add_pool(PoolId pool, std::optional<PoolId> generation = std::nullopt);
  // Another producer's. Its slots are held, and never lent.
  void add_foreign_pool(PoolId pool);
  void add_slot(PoolId pool, SlotId slot, uint64_t size);
  void close_pool(PoolId pool);
  bool is_open(PoolId pool) const;

  // The free slot of this size that was used last.
  std::optional<SlotId> lend(PoolId pool, uint64_t size);
  // One more loan of a slot that is not free.
  void lend_again(SlotId slot);
  // Returns whether its pool is still open.
  bool give_back(SlotId slot);
  bool is_free(SlotId slot) const { return slots_.at(slot).is_free(); }

  void add_consumer(ConsumerId consumer);
  // Releases and lets go of everything.
  void remove_consumer(ConsumerId consumer);
  // The slot is on loan, or wire::no_slot. Sequences rise. For `shared`, see shared_place().
  // `upstream` is this process's own hold of a frame that it forwards, and is kept as long.
  News hold(ConsumerId consumer, Sequence sequence, SlotId slot, SlotId shared = wire::no_slot,
            std::shared_ptr<void> upstream = nullptr);
  // One more slot of the frame that hold() was last called for.
  News hold_too(ConsumerId consumer, SlotId slot);
  // The frame leaves the consumer's window, and stays held. False unless it is in that window, or
  // if the consumer has passed on as much as it may.
  bool pass_on(ConsumerId consumer, Sequence sequence);
  // False if the consumer does not hold that frame.
  bool release(ConsumerId consumer, Sequence sequence);
  // False unless the pool was retired to this consumer, and it holds nothing there.
  bool let_go(ConsumerId consumer, PoolId pool);

  // Moves closed pools on as far as they can go.
  Settlement settle();

  void discard(std::shared_ptr<void> garbage) { garbage_.push_back(std::move(garbage)); }
  bool has_garbage() const { return !garbage_.empty(); }
  Garbage take_garbage() { return std::exchange(garbage_, {}); }

  // Nothing, unless the pool is open. It stops counting free slots at `enough`.
  Stock stock(PoolId pool, uint64_t size, size_t enough = SIZE_MAX) const;
  uint64_t free_bytes(PoolId pool) const;
  size_t holds(ConsumerId consumer) const { return consumers_.at(consumer).holds.size(); }
  // Of the oldest in its window.
  std::optional<Time> holds_since(ConsumerId consumer) const;
  const WindowUse& window_use(ConsumerId consumer) const { return consumers_.at(consumer).use; }
  const WindowUse& passed_on(ConsumerId consumer) const {
    return consumers_.at(consumer).passed_on;
  }
  bool knows_pools(ConsumerId consumer) const { return !consumers_.at(consumer).known.empty(); }
  // Whether the protocol allows it `count` more pools, and it knows fewer than `most_retired`
  // generations that only wait for it, and perhaps others, to let go.
  bool may_learn_pool(ConsumerId consumer, size_t most_retired, size_t count = 1) const;
  size_t held_slots() const;

 private:
  enum class Phase { open, closed, retired };

  struct PoolEntry;

  struct SlotEntry {
    SlotId id;
    PoolId pool;
    PoolEntry* pool_entry;
    uint64_t size;
    uint32_t loans = 0;
    uint32_t holds = 0;

    bool is_free() const { return loans == 0 && holds == 0; }
  };

  struct PoolEntry {
    PoolId generation;
    Phase phase = Phase::open;
    size_t slots = 0;
    size_t loans = 0;
    std::vector<SlotEntry*> free;
    bool is_foreign = false;
  };

  struct HoldEntry {
    Sequence sequence;
    SlotEntry* slot;  // Null for an empty frame.
    SlotId shared;
    std::shared_ptr<void> upstream;
    bool is_passed_on = false;
    Time since = Clock::now();
    std::vector<SlotEntry*> others;  // Of its tensors.
  };

  struct ConsumerEntry {
    std::deque<HoldEntry> holds;  // By sequence.
    WindowUse use;
    WindowUse passed_on;
    std::map<PoolId, std::unordered_set<SlotId>> known;
    size_t retired_pools = 0;  // Among the known.

    std::deque<HoldEntry>::iterator find(Sequence sequence);
  };

  static News add_hold(ConsumerEntry& holder, SlotEntry& slot);
  void drop_hold(HoldEntry& hold);
  void free_if_unused(SlotEntry& slot);

  std::map<PoolId, PoolEntry> pools_;
  std::unordered_map<SlotId, SlotEntry> slots_;
  std::map<ConsumerId, ConsumerEntry> consumers_;
  Garbage garbage_;
};

}  // namespace cudaipc
