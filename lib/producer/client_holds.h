// SPDX-License-Identifier: LGPL-2.1-or-later
// The frames that one consumer holds: whether it may have another, what it must be told to import
// it, and the lease that keeps them held for the stages behind it.
#pragma once

#include "producer/need.h"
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

  void open(uint32_t requested_window);
  void give_lease();
  // The connection has closed. The holds end when the lease does.
  void close();

  size_t count() const { return ledger().holds(consumer_.id); }
  // Without those that it has passed on.
  size_t in_window() const { return ledger().window_use(consumer_.id).frames(); }
  std::optional<Time> since() const { return ledger().holds_since(consumer_.id); }
  uint32_t window(const wire::Stream* stream) const {
    return wire::window_for(requested_window_, stream);
  }
  bool has_had_forwarded() const { return has_had_forwarded_; }

  // For the need of a frame. `overdraft` places may be taken beyond the window.
  Obstacle lack_of_room(const Need& need, const wire::Stream* stream, size_t overdraft) const;

  // Sends the pools and slots that are new to it. The frame's own message must follow.
  void add(const wire::Frame& frame, const std::shared_ptr<void>& upstream);
  // These throw Errc::protocol for what it does not have.
  void pass_on(Sequence sequence);
  void release(Sequence sequence);
  void let_go(PoolId pool);

 private:
  Ledger& ledger() const { return context_.slots.ledger(); }
  SlotId place_of(const wire::Frame& frame) const { return shared_place(frame, requested_window_); }
  void send_news(SlotId id, Ledger::News news);

  SessionContext& context_;
  Transport& transport_;
  const wire::ConsumerStatus& consumer_;
  uint32_t requested_window_ = 0;

  SharedFd lease_;  // The end that we watch.
  bool has_had_forwarded_ = false;
};

}  // namespace cudaipc
