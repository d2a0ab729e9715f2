// SPDX-License-Identifier: LGPL-2.1-or-later
// How the receiving thread waits for input: asleep, polling, or asleep until just before the next
// frame is due.
#pragma once

#include "consumer/cadence.h"
#include "consumer/core.h"

namespace cudaipc {

// For the receiving thread, with the consumer's mutex.
class ReceiverWait {
 public:
  explicit ReceiverWait(ConsumerCore& core);

  // Call it once in each receive() that has to wait, before wait().
  void begin();
  // Unlocks the mutex until there may be input. It may return early.
  void wait(ConsumerCore::Lock& lock, Time deadline);
  void note_timeout();
  void note_arrival(Time time);

 private:
  void poll_ring(ConsumerCore::Lock& lock, const Lookout& lookout, Time until);
  void sleep(ConsumerCore::Lock& lock, Time until);

  ConsumerCore& core_;
  Cadence cadence_;
  std::optional<Alarm> alarm_;  // Only with wake-ahead.
  // What remains of busy-poll for the next frame. A caller that waits in slices, as Python does,
  // would otherwise poll for ever on an idle link.
  Duration busy_left_;
  Time busy_until_;
  // The time around the next frame's arrival, in which wake-ahead polls.
  Time ahead_from_;
  Time ahead_until_;
  // A bell stays in the socket until the frame that it announced has been handed over.
  bool socket_is_unchecked_ = false;
};

}  // namespace cudaipc
