// SPDX-License-Identifier: LGPL-2.1-or-later
#include "producer/client_holds.h"

namespace cudaipc {
namespace {

// Generations of retired pools, beyond one for each frame of the window. Otherwise a consumer that
// never lets go would pin every pool that the producer has had.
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
  context_.leases.add({consumer_.id, std::move(lease_), std::exchange(forwarded_, {})});
}

[[gnu::hot]] const char* ClientHolds::lack_of_room(const Need& need,
                                                   const wire::Stream* stream) const {
  const size_t places = window(stream);
  const SlotId place = need.is_unplaced ? wire::no_slot : place_of(*need.frame);
  if (!ledger().window_use(consumer_.id).has_room(place, need.is_last_slot ? 1 : places))
    return need.is_last_slot ? "memory is short, and it holds a frame" : "its window is full";
  if (!ledger().may_learn_pool(consumer_.id, places + max_extra_pools,
                               1 + need.frame->tensors.size()))
    return "it has not let go of old pools";
  return nullptr;
}

[[gnu::hot]] bool ClientHolds::takes_forwarded(const Outgoing& frame) const {
  // One that we do not wait for must not be able to force copies on all the others.
  return frame.leaves_room && forwarded_.has_room(*frame.origin, consumer_.lossless ? 0 : 1);
}

bool ClientHolds::is_behind_with(const Outgoing& frame) const {
  return forwarded_.has_any_like(*frame.origin) && !takes_forwarded(frame) &&
         count() > frames_kept_;
}

[[gnu::hot]] void ClientHolds::add(const wire::Frame& frame, const ForeignFrame* origin) {
  if (origin) {
    forwarded_.add(frame.sequence, *origin);
    if (!std::exchange(has_had_forwarded_, true))
      context_.notifier.service().set();
  }
  send_news(frame.slot, ledger().hold(consumer_.id, frame.sequence, frame.slot, place_of(frame)));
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

[[gnu::hot]] void ClientHolds::release(Sequence sequence) {
  if (!ledger().release(consumer_.id, sequence))
    throw Error(Errc::protocol, "a release of frame ", sequence, ", which it does not hold");
  if (has_had_forwarded_)
    forwarded_.release(sequence, context_.garbage);
}

void ClientHolds::let_go(PoolId pool) {
  if (!ledger().let_go(consumer_.id, pool))
    throw Error(Errc::protocol, "a let-go of a pool that is unknown, in use or not retired");
  context_.slots.unsettle();
}

}  // namespace cudaipc
