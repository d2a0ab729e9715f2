// SPDX-License-Identifier: LGPL-2.1-or-later
// GPU memory for copies of frames. It is recycled, because freeing each would wait for the GPU.
#pragma once

#include <mutex>

#include "slots/allocator.h"

namespace cudaipc::api {

class PrivateMemory : public std::enable_shared_from_this<PrivateMemory> {
 public:
  explicit PrivateMemory(std::shared_ptr<Device> device)
      : supply_(slots_.add_supply(std::move(device))) {}

  // The bytes go back when the pointer is dropped, which must follow all work on them.
  std::shared_ptr<uint8_t> take(uint64_t size) {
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

 private:
  void give_back(const ExportedSlot& slot) {
    const std::lock_guard lock(mutex_);
    slots_.give_back(slot);
  }

  std::mutex growth_mutex_;  // Lets one thread at a time take memory. It comes before mutex_.
  std::mutex mutex_;         // Guards slots_. No driver call is made under it.
  Allocator slots_;
  const SupplyId supply_;
};

}  // namespace cudaipc::api
