// SPDX-License-Identifier: LGPL-2.1-or-later
#include "slots/store.h"

#include <sys/random.h>

namespace cudaipc {

uint64_t random_id() {
  uint64_t id = 0;
  while (id == 0) {
    if (getrandom(&id, sizeof id, 0) < 0 && errno != EINTR)
      throw_errno("draw an id");
  }
  return id;
}

std::shared_ptr<StoredPool> Store::make_pool(std::shared_ptr<Device> device, const PoolPlan& plan) {
  auto pool = std::make_shared<StoredPool>();
  pool->device = std::move(device);
  pool->memory = pool->device->create_pool(plan);
  pool->fd = pool->memory->fd();
  const PoolShape shape = pool->memory->shape();
  pool->description = {random_id(), pool->device->location(), 0, shape.type, shape.size};
  return pool;
}

std::shared_ptr<StoredPool> Store::stand_in_for(const ForeignPool& pool) {
  auto adopted = std::make_shared<StoredPool>();
  adopted->description = pool.description;
  adopted->description.id = random_id();
  adopted->description.origin = pool.description.first_id();
  adopted->fd = pool.fd;
  adopted->leases = pool.leases;
  return adopted;
}

const ExportedSlot& Store::add_slot(const std::shared_ptr<StoredPool>& pool, uint64_t size,
                                    const ExportedPool::Allocation& allocation,
                                    wire::SlotId origin) {
  const wire::Slot description{pool->description.id, ++last_slot_, size, allocation.export_data,
                               origin};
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
    total += pool->memory ? pool->bytes : 0;
  return total;
}

}  // namespace cudaipc
