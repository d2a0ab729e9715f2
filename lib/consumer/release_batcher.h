// SPDX-License-Identifier: LGPL-2.1-or-later
// Keeps released frames back for a moment, so that one fence and one message serve several.
#pragma once

#include <vector>

#include "consumer/connection.h"

namespace cudaipc {

// Only for frames whose work may be fenced later. Plain data.
class ReleaseBatcher {
 public:
  struct Batch {
    std::vector<Hold> holds;
    std::shared_ptr<Device> device;
    Work work;
  };

  bool empty() const { return batch_.holds.empty(); }
  // A batch has one fence, so one for another device or other work must go first.
  bool takes(const Device& device, const Work& work) const {
    return empty() || (batch_.device.get() == &device && batch_.work == work);
  }
  // Whether one more frame may wait. The producer keeps three quarters of the window to work with.
  bool may_grow(uint32_t window) const { return batch_.holds.size() + 1 < window / 4; }

  void add(const Hold& hold, std::shared_ptr<Device> device, Work work) {
    batch_.holds.push_back(hold);
    batch_.device = std::move(device);
    batch_.work = std::move(work);
  }
  Batch take() { return std::exchange(batch_, {}); }

 private:
  Batch batch_;
};

}  // namespace cudaipc
