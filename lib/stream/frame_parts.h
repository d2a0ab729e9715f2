// SPDX-License-Identifier: LGPL-2.1-or-later
// The slots of a frame that is about to be published: loans, and parts of one received frame.
#pragma once

#include <list>

#include "consumer/frame.h"
#include "producer/publication.h"

namespace cudaipc {

class FrameParts {
 public:
  FrameParts() = default;
  FrameParts(const FrameParts&) = delete;

  // These two keep a part, for `pixels` or `tensors` to point to. `from` must outlive us.
  const SlotRef* keep(Loan loan) { return &loans_.emplace_back(std::move(loan)); }
  const SlotRef* keep(const ForeignRef& part, const Frame& from) {
    assert(may_forward(from));
    received_ = part ? &from : received_;
    return &foreign_.emplace_back(part);
  }

  // A frame passes on one hold at most.
  bool may_forward(const Frame& frame) const {
    return !received_ || received_->has_same_hold(frame);
  }
  bool is_forwarded() const { return received_ != nullptr; }
  bool has_loans() const { return !loans_.empty(); }

  Parts for_link() const {
    return {pixels ? *pixels : nothing_, tensors,
            received_ ? received_->hold_for_forwarding() : nullptr};
  }

  const SlotRef* pixels = nullptr;
  std::vector<const SlotRef*> tensors;  // One for each of the frame's.

 private:
  const ForeignRef nothing_{};
  const Frame* received_ = nullptr;
  std::list<ForeignRef> foreign_;
  std::list<Loan> loans_;
};

}  // namespace cudaipc
