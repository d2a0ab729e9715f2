// SPDX-License-Identifier: LGPL-2.1-or-later
// The slots of a frame that is about to be published: loans, and parts of one received frame.
#pragma once

#include <list>

#include "consumer/frame.h"
#include "producer/loan.h"

namespace cudaipc {

class FrameParts : public Parts {
 public:
  FrameParts() = default;
  FrameParts(const FrameParts&) = delete;

  // These two keep a part, for `pixels` or `tensors` to point to. `from` must outlive us.
  const SlotRef* keep(Loan loan) { return &loans_.emplace_back(std::move(loan)); }
  const SlotRef* keep(const ForeignRef& part, const Frame& from) {
    assert(may_forward(from));
    if (part && !std::exchange(received_, &from))
      upstream = from.hold_for_forwarding();
    return &foreign_.emplace_back(part);
  }

  // A frame passes on one hold at most.
  bool may_forward(const Frame& frame) const {
    return !received_ || received_->has_same_hold(frame);
  }
  // The frame that some parts are of, or null.
  const Frame* forwarded() const { return received_; }
  bool has_loans() const { return !loans_.empty(); }

 private:
  const Frame* received_ = nullptr;
  std::list<ForeignRef> foreign_;
  std::list<Loan> loans_;
};

}  // namespace cudaipc
