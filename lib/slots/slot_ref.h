// SPDX-License-Identifier: LGPL-2.1-or-later
// Memory that can be published: some bytes of a slot, its pool, and what keeps them alive.
#pragma once

#include <memory>

#include "memory/device.h"
#include "slots/foreign.h"
#include "wire/messages.h"

namespace cudaipc {

// A loan from our own pools is one kind, and a part of a received frame is the other.
class SlotRef {
 public:
  struct View {
    const wire::Slot* slot = nullptr;      // Null if it refers to nothing.
    const ForeignPool* foreign = nullptr;  // Null if the slot is the publisher's own.
    Device* device = nullptr;
    Pointer data = nullptr;  // Of the byte at `start`.
    uint64_t start = 0;
    uint64_t size = 0;
    bool is_packet = false;  // It shares the slot with others.
    bool is_last = false;    // See wire::Frame::is_last_slot.

    bool is_on_gpu() const { return slot && device->location().backend == Backend::cuda; }
  };

  const View& view() const { return view_; }
  explicit operator bool() const { return view_.slot != nullptr; }
  wire::SlotId slot_id() const { return view_.slot ? view_.slot->id : wire::no_slot; }

  // Keeps a slot of our own from being reused or freed until the result is destroyed. Call it with
  // the producer's mutex, and destroy that without.
  virtual std::shared_ptr<void> keep() const { return nullptr; }
  // The GPU work on it is now the publisher's to wait for.
  virtual void mark_published() const {}

 protected:
  SlotRef() = default;
  SlotRef(const SlotRef&) = default;
  SlotRef& operator=(const SlotRef&) = default;
  constexpr ~SlotRef() = default;

  View view_;
};

// The pixels or a tensor of a received frame. It is valid for as long as that is held.
class ForeignRef final : public SlotRef {
 public:
  ForeignRef() = default;
  explicit ForeignRef(const View& view) { view_ = view; }
};

// Where a frame's bytes are.
struct Parts {
  const SlotRef* pixels = nullptr;      // It may be null for an empty frame.
  std::vector<const SlotRef*> tensors;  // One for each of the frame's.
  // This process's hold of the parts that are foreign. Without one, they are copied.
  std::shared_ptr<void> upstream;
};

}  // namespace cudaipc
