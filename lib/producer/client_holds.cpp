// SPDX-License-Identifier: LGPL-2.1-or-later
#include "producer/client_holds.h"

namespace cudaipc {
namespace {

// Generations of retired pools, beyond one for each frame that it may hold. Otherwise a consumer
// that never lets go would pin every pool that the producer has had.
constexpr size_t max_extra_pools = 4;

}  // namespace

void ClientHolds::open(uint32_t requested_window) {
  ledger().add_consumer(consumer_.id);
  requested_window_ = requested_window;
}

void ClientHolds::give_lease() {
  LeasePipe pipe = LeasePipe::make();
  if (pipe.given) {
    transport_.send(wire::Lease{}, pipe.given);
  } else {
    CUDAIPC_LOG(context_.notifier.log(), info, "no descriptors for a lease, so ",
                quote(consumer_.name), " cannot forward");
  }
  lease_ = std::move(pipe.watched);
}

void ClientHolds::close() {
  context_.leases.add({consumer_.id, std::move(lease_)});
}

[[gnu::hot]] Obstacle ClientHolds::lack_of_room(const Need& need, const wire::Stream* stream,
                                                size_t overdraft) const {
  const size_t places = window(stream);
  const SlotId place = need.is_unplaced ? wire::no_slot : place_of(*need.frame);
  const bool is_last_slot = need.frame->is_last_slot;
  if (!ledger().window_use(consumer_.id).has_room(place, is_last_slot ? 1 : places + overdraft))
    return is_last_slot ? Obstacle::memory_is_short : Obstacle::window_is_full;
  const size_t most_retired = places + ledger().passed_on(consumer_.id).places() + max_extra_pools;
  if (!ledger().may_learn_pool(consumer_.id, most_retired, 1 + need.frame->tensors.size()))
    return Obstacle::keeps_old_pools;
  return Obstacle::none;
}

[[gnu::hot]] void ClientHolds::add(const wire::Frame& frame,
                                   const std::shared_ptr<void>& upstream) {
  if (upstream && !std::exchange(has_had_forwarded_, true))
    context_.notifier.service().set();
  send_news(frame.slot,
            ledger().hold(consumer_.id, frame.sequence, frame.slot, place_of(frame), upstream));
  for (const wire::Tensor& tensor : frame.tensors)
    send_news(tensor.slot, ledger().hold_too(consumer_.id, tensor.slot));
}

[[gnu::hot]] void ClientHolds::send_news(SlotId id, Ledger::News news) {
  if (!news.slot)
    return;
  const ExportedSlot& slot = context_.slots.store().slot(id);
  if (news.pool) {
    transport_.send(slot.pool->description, slot.pool->fd);
    for (const SharedFd& lease : slot.pool->leases)
      transport_.send(wire::Lease{slot.description.pool}, lease);
  }
  transport_.send(slot.description);
}

[[gnu::hot]] void ClientHolds::pass_on(Sequence sequence) {
  if (!ledger().pass_on(consumer_.id, sequence)) {
    throw Error(Errc::protocol, "a passing on of frame ", sequence,
                ", which is not in its window, ", "or is beyond the limit");
  }
}

[[gnu::hot]] void ClientHolds::release(Sequence sequence) {
  if (!ledger().release(consumer_.id, sequence))
    throw Error(Errc::protocol, "a release of frame ", sequence, ", which it does not hold");
}

void ClientHolds::let_go(PoolId pool) {
  if (!ledger().let_go(consumer_.id, pool))
    throw Error(Errc::protocol, "a let-go of a pool that is unknown, in use or not retired");
  context_.slots.unsettle();
}

}  // namespace cudaipc
