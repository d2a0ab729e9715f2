// SPDX-License-Identifier: LGPL-2.1-or-later
// Memory that can be published: some bytes of a slot, its pool, and what keeps them alive.
#pragma once

#include <memory>

#include "memory/device.h"
#include "wire/messages.h"

namespace cudaipc {

// A loan from our own pools is one kind. An output publishes any kind alike.
class SlotRef {
 public:
  struct View {
    const wire::Pool* pool = nullptr;
    const SharedFd* pool_fd = nullptr;
    const wire::Slot* slot = nullptr;  // Null if it refers to nothing.
    Device* device = nullptr;
    uint64_t start = 0;
    uint64_t size = 0;
    bool is_packet = false;  // It shares the slot with others.
    bool is_last = false;    // Lossy consumers must not get it: there is no memory for another.
  };

  const View& view() const { return view_; }
  explicit operator bool() const { return view_.slot != nullptr; }
  wire::SlotId slot_id() const { return view_.slot ? view_.slot->id : wire::no_slot; }

  // Keeps the slot from being reused or freed until the result is destroyed. Call it, and destroy
  // that, with no lock held.
  virtual std::shared_ptr<void> keep() const = 0;
  // The GPU work on it is now the publisher's to wait for.
  virtual void mark_published() const {}

 protected:
  SlotRef() = default;
  SlotRef(const SlotRef&) = default;
  SlotRef& operator=(const SlotRef&) = default;
  ~SlotRef() = default;

  View view_;
};

}  // namespace cudaipc
