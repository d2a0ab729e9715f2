// SPDX-License-Identifier: LGPL-2.1-or-later
#include "producer/loan.h"

#include "producer/core.h"

namespace cudaipc {

[[gnu::hot]] Loan::Loan(std::shared_ptr<ProducerCore> core, ExportedSlot& slot, uint64_t start,
                        uint64_t size)
    : core_(std::move(core)), slot_(&slot) {
  view_ = {.slot = &slot.description,
           .device = slot.pool->device.get(),
           .data = slot.data + start,
           .start = start,
           .size = size};
}

Loan& Loan::operator=(Loan other) noexcept {
  std::destroy_at(this);
  std::construct_at(this, std::move(other));
  return *this;
}

[[gnu::hot]] void Loan::give_back() noexcept {
  std::optional<Error> failure;
  try {
    if (needs_fence_)
      keep_until_work_is_complete();
  } catch (const std::exception& error) {
    failure = Error::from(error);
  }
  const ProducerCore::Lock lock(*core_);
  // Nothing is published after that, so it does not matter who writes the slot.
  if (failure)
    core_->fail_on_fence(*failure);
  core_->slots.give_back(*slot_);
}

void Loan::keep_until_work_is_complete() {
  std::unique_ptr<Fence> fence = device().fence(Work::in_context());
  if (!fence)
    return;
  CUDAIPC_LOG(core_->notifier.log(), debug, "slot ", slot_id(),
              " was dropped unpublished, and waits for the GPU work on it");
  std::shared_ptr<void> kept;
  {
    const ProducerCore::Lock lock(*core_);
    kept = keep();
  }
  core_->fences.push(std::move(fence), [core = core_, kept](const Error* failure) {
    --core->dropped_loans;
    if (const ProducerCore::Lock lock(*core); failure)
      core->fail_on_fence(*failure);
  });
  ++core_->dropped_loans;
}

std::shared_ptr<void> Loan::keep() const {
  assert(LinkMutex::is_any_held());
  auto again = std::make_shared<Loan>();
  core_->slots.ledger().lend_again(slot_id());
  *again = Loan(core_, *slot_, view_.start, view_.size);
  return again;
}

}  // namespace cudaipc
