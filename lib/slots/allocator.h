// SPDX-License-Identifier: LGPL-2.1-or-later
// Lends the slots of each stream, and decides when its pools grow and when they are replaced.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "os/log.h"
#include "slots/ledger.h"
#include "slots/store.h"

namespace cudaipc {

// Names the pools that one stream's slots come from.
using SupplyId = uint64_t;

// One more slot for a supply. It is planned and committed under the owner's lock, and allocated
// without it, because the driver or the kernel can take long.
class Growth {
 public:
  // Throws Errc::no_memory if the machine has none left.
  void allocate();

 private:
  friend class Allocator;

  SupplyId supply_ = 0;
  std::shared_ptr<Device> device_;
  PoolPlan plan_;
  std::shared_ptr<StoredPool> pool_;  // Null until allocate() if a new one is needed.
  bool is_in_new_pool_ = false;
  ExportedPool::Allocation allocation_;
};

// Not thread-safe, and never blocks.
class Allocator {
 public:
  struct Part {
    ExportedSlot* slot;
    uint64_t start;
  };

  using Stock = Ledger::Stock;

  struct Settlement {
    std::vector<std::pair<ConsumerId, PoolId>> retirements;  // To be sent.
    std::vector<std::shared_ptr<StoredPool>> dead;           // To be destroyed with no lock held.
  };

  explicit Allocator(Log log = {}, PoolType type = PoolType::automatic)
      : log_(std::move(log)), wanted_type_(type) {}

  Ledger& ledger() { return ledger_; }
  const Ledger& ledger() const { return ledger_; }
  const Store& store() const { return store_; }
  // That of its newest pool on a GPU.
  PoolType pool_type() const { return newest_type_; }
  // Unless a type was chosen, this replaces the memory pools with ones that consumers cannot write.
  void prefer_read_only();

  SupplyId add_supply(std::shared_ptr<Device> device);
  // Closes its pools.
  void remove_supply(SupplyId id);

  // Counts the free slots of this size, up to `enough`, and the loans of any.
  Stock stock(SupplyId id, uint64_t size, size_t enough = SIZE_MAX) const;
  // Null if no slot of this size is free.
  ExportedSlot* lend(SupplyId id, uint64_t size);
  void give_back(const ExportedSlot& slot);

  // A packet goes behind the others in their slot for as long as one of them is in use.
  std::optional<Part> lend_packet(SupplyId id, uint64_t size);
  // Later packets go into this slot, behind the first.
  void start_packets(SupplyId id, const ExportedSlot& slot, uint64_t first_size);

  // A supply may have one growth at a time.
  Growth plan_growth(SupplyId id, uint64_t size);
  // It has no effect if the growth's pool has been closed meanwhile, or is of a type that is no
  // longer wanted.
  void commit(const Growth& growth);

  // Whether adopt() can take a slot of this pool.
  bool may_adopt(const ForeignPool& pool) const;
  // Our own id for another producer's slot. `follower` is to call disown() when the pool goes.
  SlotId adopt(const ForeignPool& pool, const wire::Slot& slot,
               const std::weak_ptr<ForeignPool::Follower>& follower);
  void disown(const ForeignPool& pool);

  // A pool never returns part of its memory, so this closes those with much of it idle.
  void trim();
  void close_all();

  // Call it when a pool may have lost its last consumer.
  void unsettle() { is_unsettled_ = true; }
  bool is_unsettled() const { return is_unsettled_; }
  Settlement settle();

 private:
  struct Supply {
    std::shared_ptr<Device> device;
    std::vector<PoolId> pools;  // Those that are open. They are closed together.
    uint64_t bytes = 0;
    uint64_t most_bytes = 0;  // Chosen as the first of them opens.
    uint64_t largest_slot = 0;
    uint64_t newest_slot = 0;
    SlotId packet_slot = wire::no_slot;  // That packets are being added to.
    uint64_t packet_bytes = 0;
  };

  struct Adoption {
    PoolId pool = 0;
    std::unordered_map<SlotId, SlotId> slots;  // Our ids, by theirs.
  };

  void close_pools(Supply& supply, const char* why);

  Log log_;
  PoolType wanted_type_;
  bool prefers_read_only_ = false;
  PoolType newest_type_ = PoolType::automatic;
  Ledger ledger_;
  Store store_;
  std::map<SupplyId, Supply> supplies_;
  std::map<const ForeignPool*, Adoption> adoptions_;
  SupplyId last_supply_ = 0;
  bool is_unsettled_ = false;
};

// The slot size for a payload whose size varies, so that slots get reused.
uint64_t slot_size_for(uint64_t payload_size);

}  // namespace cudaipc
