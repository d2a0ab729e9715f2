// SPDX-License-Identifier: LGPL-2.1-or-later
// The forwarded frames that one consumer holds. Each keeps a place in the window that this process
// has at the producer before it.

#pragma once

#include <map>
#include <vector>

#include "slots/foreign.h"
#include "slots/window_use.h"

namespace cudaipc {

// What must be destroyed with no lock held.
using Garbage = std::vector<std::shared_ptr<void>>;

// Not thread-safe.
class ForwardedHolds {
 public:
  bool empty() const { return frames_.empty(); }
  bool has_any_like(const ForeignFrame& frame) const { return use_.contains(frame.places_in_use); }

  // `spared` places are left for the other consumers, if there are as many.
  bool has_room(const ForeignFrame& frame, size_t spared) const {
    const auto use = use_.find(frame.places_in_use);
    return use == use_.end() ||
           use->second.has_room(frame.shared, std::max(frame.most_places, spared + 1) - spared);
  }

  void add(wire::Sequence sequence, const ForeignFrame& frame) {
    WindowUse& use = use_[frame.places_in_use];
    frames_.emplace(sequence, frame);
    use.add(frame.shared);
  }

  // It does nothing if that frame was not forwarded.
  void release(wire::Sequence sequence, Garbage& garbage) {
    const auto held = frames_.find(sequence);
    if (held == frames_.end())
      return;
    garbage.push_back(held->second.keeper);
    const auto use = use_.find(held->second.places_in_use);
    use->second.remove(held->second.shared);
    if (use->second.frames() == 0)
      use_.erase(use);
    frames_.erase(held);
  }

  void release_all(Garbage& garbage) {
    while (!frames_.empty())
      release(frames_.begin()->first, garbage);
  }

 private:
  std::map<wire::Sequence, ForeignFrame> frames_;
  std::map<const void*, WindowUse> use_;  // By connection.
};

}  // namespace cudaipc
