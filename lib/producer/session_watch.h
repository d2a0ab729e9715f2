// SPDX-License-Identifier: LGPL-2.1-or-later
// Which thread listens to one consumer, and so what that consumer must wake it for.
#pragma once

#include <poll.h>

#include <utility>

#include "transport/transport.h"

namespace cudaipc {

// Not thread-safe.
class SessionWatch {
 public:
  explicit SessionWatch(Transport& transport) : transport_(transport) {}

  void set_publisher_sleeps(bool sleeps) {
    publisher_sleeps_ = sleeps;
    update_wake();
  }

  // For the service thread. With Wake::never it hears only of a closed socket, and of room.
  pollfd prepare_poll(Wake wake) {
    const bool listens = wake != Wake::never;
    service_wake_ = wake;
    update_wake();
    is_due_ = (listens && transport_.has_input()) || transport_.has_found_room();
    room_event_ = transport_.room_event();
    return {transport_.fd(), static_cast<short>((listens ? POLLIN : POLLRDHUP) | room_event_), 0};
  }

  bool hears_releases() const { return service_wake_ == Wake::always; }
  // Whether something was waiting then that the socket may not show.
  bool is_due() const { return is_due_; }
  bool take_due() { return std::exchange(is_due_, false) || transport_.has_found_room(); }
  // Whether the service thread's poll would miss the room that a backlog now waits for.
  bool is_outdated() const {
    return (transport_.room_event() & ~room_event_) != 0 || transport_.has_found_room();
  }

 private:
  void update_wake() { transport_.set_wake(publisher_sleeps_ ? Wake::always : service_wake_); }

  Transport& transport_;
  Wake service_wake_ = Wake::never;
  short room_event_ = 0;
  bool is_due_ = false;
  bool publisher_sleeps_ = false;
};

}  // namespace cudaipc
