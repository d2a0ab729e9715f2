// SPDX-License-Identifier: LGPL-2.1-or-later
// One frame in the publisher's hands, and the slots that it lies in.
#pragma once

#include <span>

#include "producer/arena.h"
#include "producer/outgoing.h"

namespace cudaipc {

// Where a frame's bytes are.
struct Parts {
  const SlotRef* pixels = nullptr;      // It may be null for an empty frame.
  std::vector<const SlotRef*> tensors;  // One for each of the frame's.
  // This process's hold of the parts that are foreign. Without one, they are copied.
  std::shared_ptr<void> upstream;
};

// Names the slot of a frame's pixels, at index 0, or of one of its tensors.
void place(wire::Frame& frame, size_t index, const SlotRef& part);

class Publication {
 public:
  // Lends a slot for a copy, or none.
  using Lend = std::function<Loan(Device& device, uint64_t size, bool is_picture)>;

  // Writes the parts' slots into the frame, and throws if that is not valid. The frame and the
  // slots must outlive it.
  Publication(wire::Frame& frame, const Parts& parts);

  const Outgoing& outgoing() const { return outgoing_; }
  bool has_foreign_parts() const;
  // The device of the work on our own parts, or null if there is none.
  Device* own_device() const;
  void mark_published() const;

  // With the producer's mutex. Gives the foreign parts our ids. False if they cannot be forwarded.
  bool adopt(Allocator& slots, const std::weak_ptr<ForeignPool::Follower>& follower);
  // Without it. Replaces them with copies. False if there is no slot for one.
  bool copy(const Lend& lend);
  // With it. Keeps the slots from being reused or freed.
  void keep_in(KeptFrame& kept) const;

 private:
  std::span<const SlotRef* const> parts() const { return {parts_.data(), count_}; }
  void place_parts();

  std::array<const SlotRef*, 1 + wire::max_tensors> parts_{};
  size_t count_;
  Outgoing outgoing_;
  std::vector<Loan> copies_;
};

}  // namespace cudaipc
