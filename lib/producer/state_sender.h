// SPDX-License-Identifier: LGPL-2.1-or-later
// Keeps one consumer up to date with the stream state, as fast as its backlog has room.
#pragma once

#include <set>

#include "producer/outgoing.h"
#include "producer/stream_state.h"
#include "transport/transport.h"

namespace cudaipc {

// Not thread-safe.
class StateSender {
 public:
  explicit StateSender(Transport& transport) : transport_(transport) {}

  // The consumer has none of `state` yet, which must outlive this.
  void start(const StreamState& state) {
    state_ = &state;
    sent_.emplace();
  }
  const StreamState& state() const { return *state_; }
  bool is_behind() const { return sent_.has_value(); }

  // To another copy of the state, earlier or later. Only what differs is sent.
  void move_to(const StreamState& other) {
    if (&other == state_)
      return;
    if (!sent_) {
      sent_.emplace({state_->stream_revision()});
      for (const StreamState::Sticky& sticky : state_->sticky_events())
        sent_->insert(sticky.revision);
    }
    state_ = &other;
    catch_up();
  }

  // For a message that is in the state already. Without room, it is left to catch_up().
  template <class Message>
  void send(const Message& message) {
    if (is_behind())
      return;
    if (transport_.has_room(Need::of(message).bytes))
      transport_.send(message);
    else
      sent_.emplace();
  }

  [[gnu::hot]] void catch_up() {
    if (!is_behind() ||
        (state_->stream() && !send_once(*state_->stream(), state_->stream_revision())))
      return;
    for (const StreamState::Sticky& sticky : state_->sticky_events()) {
      if (!send_once(sticky.event, sticky.revision))
        return;
    }
    sent_.reset();
  }

 private:
  template <class Message>
  bool send_once(const Message& message, StreamState::Revision revision) {
    if (sent_->contains(revision))
      return true;
    if (!transport_.has_room(Need::of(message).bytes))
      return false;
    sent_->insert(revision);
    transport_.send(message);
    return true;
  }

  Transport& transport_;
  const StreamState* state_ = nullptr;
  // While the consumer lacks some of the state: the revisions that it has been sent so far.
  std::optional<std::set<StreamState::Revision>> sent_;
};

}  // namespace cudaipc
