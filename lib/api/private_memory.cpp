// SPDX-License-Identifier: LGPL-2.1-or-later
#include "api/private_memory.h"

namespace cudaipc::api {

std::shared_ptr<uint8_t> PrivateMemory::take(uint64_t size) {
  size = slot_size_for(size);
  const std::lock_guard one_at_a_time(growth_mutex_);
  // Destroying a pool may wait for the GPU, which a copy may do and a release may not.
  Allocator::Settlement settlement;
  std::unique_lock lock(mutex_);
  settlement = slots_.settle();
  const ExportedSlot* slot = slots_.lend(supply_, size);
  if (!slot) {
    Growth growth = slots_.plan_growth(supply_, size);
    lock.unlock();
    growth.allocate();
    lock.lock();
    slots_.commit(growth);
    slot = slots_.lend(supply_, size);
  }
  lock.unlock();
  return {slot->data, [self = shared_from_this(), slot](Pointer) { self->give_back(*slot); }};
}

void PrivateMemory::give_back(const ExportedSlot& slot) {
  const std::lock_guard lock(mutex_);
  slots_.give_back(slot);
}

}  // namespace cudaipc::api
