// SPDX-License-Identifier: LGPL-2.1-or-later
#include "slots/store.h"

#include <sys/random.h>

namespace cudaipc {
namespace {

// A process imports from many producers into one table, so a counter would not do.
wire::PoolId new_pool_id() {
  wire::PoolId id = 0;
  while (id == 0) {
    if (getrandom(&id, sizeof id, 0) < 0 && errno != EINTR)
      throw_errno("draw a pool id");
  }
  return id;
}

}  // namespace

std::shared_ptr<StoredPool> Store::make_pool(std::shared_ptr<Device> device, const PoolPlan& plan) {
  auto pool = std::make_shared<StoredPool>();
  pool->description = {new_pool_id(), device->location()};
  pool->device = std::move(device);
  pool->memory = pool->device->create_pool(plan);
  return pool;
}

const ExportedSlot& Store::add_slot(const std::shared_ptr<StoredPool>& pool, uint64_t size,
                                    const ExportedPool::Allocation& allocation) {
  const wire::Slot description{pool->description.id, ++last_slot_, size, allocation.export_data};
  pools_.try_emplace(description.pool, pool);
  pool->slots.push_back({description, allocation.data, pool.get(), {}});
  pool->bytes += size;
  return *slots_.emplace(description.id, &pool->slots.back()).first->second;
}

std::shared_ptr<StoredPool> Store::remove(wire::PoolId id) {
  std::shared_ptr<StoredPool> pool = std::move(pools_.extract(id).mapped());
  for (const ExportedSlot& slot : pool->slots)
    slots_.erase(slot.description.id);
  return pool;
}

uint64_t Store::bytes() const {
  uint64_t total = 0;
  for (const auto& [id, pool] : pools_)
    total += pool->bytes;
  return total;
}

}  // namespace cudaipc
