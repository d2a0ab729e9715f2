// SPDX-License-Identifier: LGPL-2.1-or-later
// Looks for a producer: when to try again, when to give up, and what to say then.
#pragma once

#include <optional>

#include "os/address.h"
#include "os/clock.h"
#include "os/fd.h"

namespace cudaipc {

// Not thread-safe, and never blocks. A search lasts from the first call until found().
class Dialer {
 public:
  // A timeout of zero waits for ever.
  Dialer(Address address, Duration timeout) : address_(std::move(address)), timeout_(timeout) {}

  // A connected socket, if it is time for an attempt and somebody listens.
  Fd dial(Time now);
  // When to be called again. Throws Errc::timeout once the search has taken too long.
  Time next_deadline(Time now, bool awaits_welcome);

  // A producer has welcomed us.
  void found();
  // The connection has ended. `cause` is empty unless a producer was lost with it.
  void lost(std::string cause);

 private:
  Time give_up_at(Time now);

  const Address address_;
  const Duration timeout_;
  std::optional<Time> searching_since_;
  Time next_dial_;
  std::string absence_;    // Why the last attempt found no producer.
  std::string last_loss_;  // Why the last producer was lost, until the next one comes.
};

}  // namespace cudaipc
