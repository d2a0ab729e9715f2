// SPDX-License-Identifier: LGPL-2.1-or-later
// The producer's pools and slots: the memory behind the ledger's ids.
#pragma once

#include <sys/random.h>
#include <deque>
#include <map>
#include <memory>
#include <unordered_map>

#include "memory/device.h"
#include "slots/foreign.h"
#include "wire/messages.h"

namespace cudaipc {

// Never 0. The pools and streams of many producers meet in one process, so a counter would not do.
inline uint64_t random_id() {
  uint64_t id = 0;
  while (id == 0) {
    if (getrandom(&id, sizeof id, 0) < 0 && errno != EINTR)
      throw_errno("draw an id");
  }
  return id;
}

struct StoredPool;

struct ExportedSlot {
  wire::Slot description;
  Pointer data = nullptr;
  StoredPool* pool = nullptr;
  std::shared_ptr<void> attachment;
};

struct StoredPool {
  wire::Pool description;
  std::shared_ptr<Device> device;
  std::unique_ptr<ExportedPool> memory;  // Null for an adopted pool.
  SharedFd fd;
  std::vector<SharedFd> leases;  // That an adopted pool has come with.
  uint64_t bytes = 0;
  std::deque<ExportedSlot> slots;  // After `memory`, since attachments may refer to it.
};

class Store {
 public:
  // Makes a pool that is in no store yet. It calls the driver or the kernel, and may block.
  static std::shared_ptr<StoredPool> make_pool(std::shared_ptr<Device> device,
                                               const PoolPlan& plan) {
    auto pool = std::make_shared<StoredPool>();
    pool->device = std::move(device);
    pool->memory = pool->device->create_pool(plan);
    pool->fd = pool->memory->fd();
    const PoolShape shape = pool->memory->shape();
    pool->description = {random_id(), pool->device->location(),        0, shape.type,
                         shape.size,  plan.type != PoolType::automatic};
    return pool;
  }

  // Stands for another producer's pool, under an id of our own.
  static std::shared_ptr<StoredPool> stand_in_for(const ForeignPool& pool) {
    auto adopted = std::make_shared<StoredPool>();
    adopted->description = pool.description;
    adopted->description.id = random_id();
    adopted->description.origin = pool.description.first_id();
    adopted->fd = pool.fd;
    adopted->leases = pool.leases;
    return adopted;
  }

  // Also adds the pool, if this is its first slot.
  const ExportedSlot& add_slot(const std::shared_ptr<StoredPool>& pool, uint64_t size,
                               const ExportedPool::Allocation& allocation,
                               wire::SlotId origin = wire::no_slot) {
    const wire::Slot description{pool->description.id, ++last_slot_, size, allocation.export_data,
                                 origin};
    pools_.try_emplace(description.pool, pool);
    pool->slots.push_back({description, allocation.data, pool.get(), {}});
    pool->bytes += size;
    return *slots_.emplace(description.id, &pool->slots.back()).first->second;
  }

  // Hands over a dead pool, for the caller to destroy when it holds no lock.
  std::shared_ptr<StoredPool> remove(wire::PoolId id) {
    std::shared_ptr<StoredPool> pool = std::move(pools_.extract(id).mapped());
    for (const ExportedSlot& slot : pool->slots)
      slots_.erase(slot.description.id);
    return pool;
  }

  ExportedSlot& slot(wire::SlotId id) const { return *slots_.at(id); }
  const std::shared_ptr<StoredPool>& pool(wire::PoolId id) const { return pools_.at(id); }
  // Of our own pools.
  uint64_t bytes() const {
    uint64_t total = 0;
    for (const auto& [id, pool] : pools_)
      total += pool->memory ? pool->bytes : 0;
    return total;
  }

  size_t slot_count() const { return slots_.size(); }

 private:
  std::map<wire::PoolId, std::shared_ptr<StoredPool>> pools_;
  std::unordered_map<wire::SlotId, ExportedSlot*> slots_;
  wire::SlotId last_slot_ = wire::no_slot;
};

}  // namespace cudaipc
