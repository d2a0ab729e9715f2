// SPDX-License-Identifier: LGPL-2.1-or-later
// One frame in the publisher's hands: the slots that it lies in, and its forms for the consumers.

#pragma once

#include <span>

#include "producer/arena.h"
#include "producer/forwarded_holds.h"
#include "producer/outgoing.h"

namespace cudaipc {

// Where a frame's bytes are.
struct Parts {
  const SlotRef& pixels;                    // It refers to nothing for an empty frame.
  std::span<const SlotRef* const> tensors;  // One for each of the frame's.
  const ForeignFrame* origin = nullptr;     // Of all the parts that are foreign, if any is.
};

// Names the slot of a frame's pixels, at index 0, or of one of its tensors.
void place(wire::Frame& frame, size_t index, const SlotRef& part);

// Nothing here may be called with the producer's mutex, unless it says so.
class Publication {
 public:
  // Lends a slot for a copy, or none.
  using Lend = std::function<Loan(Device& device, uint64_t size, bool is_picture)>;

  // Writes the parts' slots into the frame, and throws if that is not valid. Both must outlive it.
  Publication(wire::Frame& frame, const Parts& parts);

  const Outgoing& outgoing() const { return outgoing_; }
  // The device of the work on our own parts, or null if there is none.
  Device* own_device() const;
  // As they were given, or as copy() has left them. It may be called with the mutex.
  Sources sources(bool of_copy) const;
  // Keeps our own parts from being reused or freed.
  Garbage keep() const;
  void mark_published() const;

  // With the mutex. Gives the foreign parts our ids, and looks at the origin's window.
  void adopt(Allocator& slots, const std::weak_ptr<ForeignPool::Follower>& follower);
  // Makes the form that is all in our own slots. It has no effect if there is no slot.
  void copy(const Lend& lend);

 private:
  size_t count() const { return 1 + parts_.tensors.size(); }
  const SlotRef& part(size_t index) const {
    return index == 0 ? parts_.pixels : *parts_.tensors[index - 1];
  }

  const Parts& parts_;
  Outgoing outgoing_;
  std::vector<Loan> copies_;
  std::optional<wire::Frame> copy_;
};

}  // namespace cudaipc
