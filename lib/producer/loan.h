// SPDX-License-Identifier: LGPL-2.1-or-later
// The right to write a slot, until it is first published.
#pragma once

#include "slots/slot_ref.h"
#include "slots/store.h"

namespace cudaipc {

class ProducerCore;

// It may outlive its arena and its producer.
class Loan final : public SlotRef {
 public:
  Loan() = default;
  Loan(Loan&& other) noexcept
      : SlotRef(other),
        core_(std::move(other.core_)),
        slot_(other.slot_),
        needs_fence_(other.needs_fence_) {
    other.view_.slot = nullptr;
  }
  Loan& operator=(Loan other) noexcept;
  ~Loan() {
    if (core_)
      give_back();
  }

  Pointer data() const { return view_.data; }
  uint64_t size() const { return view_.size; }
  Device& device() const { return *view_.device; }
  // For the borrower's own per-slot data. Destroyed just before the slot's memory.
  std::shared_ptr<void>& attachment() const { return slot_->attachment; }
  bool is_from(const ProducerCore& core) const { return core_.get() == &core; }

  // For a borrower that may drop the loan while its kernels are writing. Unless the loan has been
  // published, the slot is then not lent again until the context's work is complete.
  void fence_if_dropped() { needs_fence_ = true; }

  std::shared_ptr<void> keep() const override;
  void mark_published() const override { needs_fence_ = false; }

 private:
  friend class Arena;

  // The ledger has counted this loan already.
  Loan(std::shared_ptr<ProducerCore> core, ExportedSlot& slot, uint64_t start, uint64_t size);
  void give_back() noexcept;
  void keep_until_work_is_complete();

  std::shared_ptr<ProducerCore> core_;
  ExportedSlot* slot_ = nullptr;
  mutable bool needs_fence_ = false;
};

}  // namespace cudaipc
