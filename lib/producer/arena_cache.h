// SPDX-License-Identifier: LGPL-2.1-or-later
// The arenas of a writer whose frames change their size or their memory.
//
// A change gets a new arena, and the old one goes, so that its memory returns. Once a kind of frame
// has come back, the writer is taken to alternate, and the kinds in use keep their arenas.
#pragma once

#include <list>

#include "producer/arena.h"

namespace cudaipc {

// Not thread-safe. Use it with no lock held.
class ArenaCache {
 public:
  // `slot_size` is that of a picture, or 0 for other bytes. `make` is called for a new arena.
  template <class Make>
  const std::shared_ptr<Arena>& get(const Device& device, uint64_t slot_size, const Make& make) {
    const auto is_wanted = [&](const Kind& kind) {
      return kind.device == &device && kind.slot_size == slot_size;
    };
    if (kinds_.empty() || !is_wanted(kinds_.front())) {
      const auto known = std::ranges::find_if(kinds_, is_wanted);
      if (!kinds_.empty() && !kinds_.front().has_come_back)
        kinds_.front().arena.reset();
      if (known != kinds_.end()) {
        known->has_come_back = true;
        kinds_.splice(kinds_.begin(), kinds_, known);
      } else {
        kinds_.push_front({&device, slot_size});
      }
    }
    note_frame();
    Kind& kind = kinds_.front();
    if (!kind.arena)
      kind.arena = make();
    return kind.arena;
  }

  // One more frame of the newest kind.
  void note_frame() {
    if (!kinds_.empty())
      kinds_.front().last_frame = ++frames_;
    while (kinds_.size() > most_kinds ||
           (!kinds_.empty() && frames_ - kinds_.back().last_frame > longest_absence))
      kinds_.pop_back();
  }

 private:
  static constexpr size_t most_kinds = 16;
  static constexpr uint64_t longest_absence = 64;  // In frames.

  struct Kind {
    const Device* device;
    uint64_t slot_size;
    std::shared_ptr<Arena> arena;
    uint64_t last_frame = 0;
    bool has_come_back = false;
  };

  std::list<Kind> kinds_;  // The newest first.
  uint64_t frames_ = 0;
};

}  // namespace cudaipc
