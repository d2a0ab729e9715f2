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
  std::shared_ptr<uint8_t> take(uint64_t size);

 private:
  void give_back(const ExportedSlot& slot);

  std::mutex growth_mutex_;  // Lets one thread at a time take memory. It comes before mutex_.
  std::mutex mutex_;         // Guards slots_. No driver call is made under it.
  Allocator slots_;
  const SupplyId supply_;
};

}  // namespace cudaipc::api
