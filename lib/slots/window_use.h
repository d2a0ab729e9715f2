// SPDX-License-Identifier: LGPL-2.1-or-later
// How much of a consumer's window some frames take up. Both peers count in this way.
#pragma once

#include <cassert>
#include <map>

#include "wire/messages.h"

namespace cudaipc {

// The slot whose place in the window a frame shares, or wire::no_slot if it takes its own. A window
// that the consumer has named counts frames, whatever their size.
inline wire::SlotId shared_place(const wire::Frame& frame, uint32_t requested_window) {
  return frame.is_packet && requested_window == 0 ? frame.main_slot() : wire::no_slot;
}

class WindowUse {
 public:
  size_t frames() const { return frames_; }
  size_t places() const { return own_places_ + packets_.size(); }

  bool has_room(wire::SlotId shared, size_t window) const {
    const auto place = packets_.find(shared);
    if (place == packets_.end())
      return places() < window;
    // The window may have shrunk, and the consumer may already have given this place up.
    return places() <= window && place->second < wire::max_packets_per_slot;
  }

  void add(wire::SlotId shared) {
    ++frames_;
    ++(shared == wire::no_slot ? own_places_ : packets_[shared]);
  }

  void remove(wire::SlotId shared) {
    assert(frames_ > 0);
    --frames_;
    if (shared == wire::no_slot)
      --own_places_;
    else if (--packets_.at(shared) == 0)
      packets_.erase(shared);
  }

 private:
  size_t frames_ = 0;
  size_t own_places_ = 0;
  std::map<wire::SlotId, size_t> packets_;  // How many in each slot.
};

}  // namespace cudaipc
