// SPDX-License-Identifier: LGPL-2.1-or-later
// The frames that one consumer holds: whether it may have another, what it must be told to import
// it, and the lease that keeps them held for the stages behind it.
#pragma once

#include "producer/outgoing.h"
#include "producer/plan.h"
#include "producer/session_context.h"

namespace cudaipc {

// Not thread-safe.
class ClientHolds {
 public:
  // All three must outlive it.
  ClientHolds(SessionContext& context, Transport& transport, const wire::ConsumerStatus& consumer)
      : context_(context), transport_(transport), consumer_(consumer) {}

  void open(const wire::Hello& hello) {
    ledger().add_consumer(consumer_.id);
    requested_window_ = hello.window;
    results_wait_ns_ = hello.results_wait_ns;
  }

  void give_lease() {
    LeasePipe pipe = LeasePipe::make();
    if (pipe.given) {
      transport_.send(wire::Lease{}, pipe.given);
    } else {
      CUDAIPC_LOG(context_.notifier.log(), info, "no descriptors for a lease, so ",
                  quote(consumer_.name), " cannot forward");
    }
    lease_ = std::move(pipe.watched);
  }

  // The connection has closed. The holds end when the lease does.
  void close() { context_.leases.add({consumer_.id, std::move(lease_)}); }

  size_t count() const { return ledger().holds(consumer_.id); }
  // Without those that it has passed on.
  size_t in_window() const { return ledger().window_use(consumer_.id).frames(); }
  std::optional<Time> since() const { return ledger().holds_since(consumer_.id); }
  uint32_t window(const wire::Stream* stream) const {
    return wire::window_for(requested_window_, stream, results_wait());
  }
  Duration results_wait() const {
    return wire::results_wait(results_wait_ns_, context_.terms.is_live);
  }
  bool has_had_forwarded() const { return has_had_forwarded_; }

  // For the need of a frame. `overdraft` places may be taken beyond the window.
  [[gnu::hot]] Obstacle lack_of_room(const Need& need, const wire::Stream* stream,
                                     size_t overdraft) const {
    const size_t places = window(stream);
    const SlotId place = need.is_unplaced ? wire::no_slot : place_of(*need.frame);
    if (!ledger()
             .window_use(consumer_.id)
             .has_room(place, need.is_last_slot ? 1 : places + overdraft))
      return need.is_last_slot ? Obstacle::memory_is_short : Obstacle::window_is_full;
    const size_t most_retired =
        places + ledger().passed_on(consumer_.id).places() + max_extra_pools;
    if (!ledger().may_learn_pool(consumer_.id, most_retired, 1 + need.frame->tensors.size()))
      return Obstacle::keeps_old_pools;
    return Obstacle::none;
  }

  // Sends the pools and slots that are new to it. The frame's own message must follow.
  [[gnu::hot]] void add(const wire::Frame& frame, const std::shared_ptr<void>& upstream) {
    if (upstream && !std::exchange(has_had_forwarded_, true))
      context_.notifier.service().set();
    send_news(frame.slot,
              ledger().hold(consumer_.id, frame.sequence, frame.slot, place_of(frame), upstream));
    for (const wire::Tensor& tensor : frame.tensors)
      send_news(tensor.slot, ledger().hold_too(consumer_.id, tensor.slot));
  }

  // These throw Errc::protocol for what it does not have.
  [[gnu::hot]] void pass_on(Sequence sequence) {
    if (!ledger().pass_on(consumer_.id, sequence)) {
      throw Error(Errc::protocol, "a passing on of frame ", sequence,
                  ", which is not in its window, ", "or is beyond the limit");
    }
  }

  [[gnu::hot]] void release(Sequence sequence) {
    if (!ledger().release(consumer_.id, sequence))
      throw Error(Errc::protocol, "a release of frame ", sequence, ", which it does not hold");
  }

  void let_go(PoolId pool) {
    if (!ledger().let_go(consumer_.id, pool))
      throw Error(Errc::protocol, "a let-go of a pool that is unknown, in use or not retired");
    context_.slots.unsettle();
  }

 private:
  // Generations of retired pools, beyond one for each frame that it may hold. Otherwise a consumer
  // that never lets go would pin every pool that the producer has had.
  static constexpr size_t max_extra_pools = 4;

  Ledger& ledger() const { return context_.slots.ledger(); }
  SlotId place_of(const wire::Frame& frame) const { return shared_place(frame, requested_window_); }
  [[gnu::hot]] void send_news(SlotId id, Ledger::News news) {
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

  SessionContext& context_;
  Transport& transport_;
  const wire::ConsumerStatus& consumer_;
  uint32_t requested_window_ = 0;
  uint64_t results_wait_ns_ = 0;

  SharedFd lease_;  // The end that we watch.
  bool has_had_forwarded_ = false;
};

}  // namespace cudaipc
