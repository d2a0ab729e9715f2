// SPDX-License-Identifier: LGPL-2.1-or-later
// Looks for a producer: when to try again, when to give up, and what to say then.
#pragma once

#include <unistd.h>
#include <algorithm>
#include <optional>
#include <vector>

#include "os/address.h"
#include "os/clock.h"
#include "os/fd.h"
#include "os/socket.h"

namespace cudaipc {

// Not thread-safe, and never blocks. A search lasts from the first call until found().
class Dialer {
 public:
  // A timeout of zero waits for ever.
  Dialer(Address address, Duration timeout, std::vector<uid_t> allowed_uids = {})
      : address_(std::move(address)), timeout_(timeout), allowed_uids_(std::move(allowed_uids)) {}

  const Address& address() const { return address_; }

  // A connected socket, if it is time for an attempt and somebody listens.
  Fd dial(Time now) {
    if (now < std::min(next_dial_, give_up_at(now)))
      return {};
    const Duration searched = now - searching_since_.value_or(now);
    next_dial_ = now + std::clamp<Duration>(searched / 8, shortest_redial, longest_redial);
    Fd socket = try_connect(address_, absence_);
    if (!socket)
      return socket;
    check_owner(peer_uid(socket.get()));
    absence_ = "the producer does not answer";
    return socket;
  }

  // When to be called again. Throws Errc::timeout once the search has taken too long.
  Time next_deadline(Time now, bool awaits_welcome) {
    const Time deadline = give_up_at(now);
    if (now >= deadline) {
      throw Error(Errc::timeout, "no producer at ", quote(address_.text()), " within ",
                  seconds(timeout_), " s: ", absence_,
                  "; start the producer, check the address, or raise connection-timeout",
                  last_loss_.empty() ? "" : ". The last one was lost: ", last_loss_);
    }
    return awaits_welcome ? deadline : std::min(deadline, next_dial_);
  }

  // A producer has welcomed us.
  void found() {
    searching_since_.reset();
    last_loss_.clear();
  }

  // The connection has ended. `cause` is empty unless a producer was lost with it.
  void lost(std::string cause) {
    absence_ = "the producer closed the connection";
    if (!cause.empty())
      last_loss_ = std::move(cause);
  }

 private:
  static constexpr Duration shortest_redial = std::chrono::milliseconds(5);
  static constexpr Duration longest_redial = std::chrono::milliseconds(100);

  void check_owner(uid_t uid) const {
    if (uid == geteuid() || uid == 0 || std::ranges::count(allowed_uids_, uid) > 0 ||
        !address_.is_anyones())
      return;
    throw Error(Errc::refused, "the producer at ", quote(address_.text()), " is of uid ", uid,
                ", and any user could have taken that address; add it to this consumer's "
                "allowed-uids, or use a directory that only the producer may write to");
  }

  Time give_up_at(Time now) {
    searching_since_ = searching_since_.value_or(now);
    return deadline_after(timeout_, *searching_since_);
  }

  Address address_;
  Duration timeout_;
  std::vector<uid_t> allowed_uids_;
  std::optional<Time> searching_since_;
  Time next_dial_;
  std::string absence_;    // Why the last attempt found no producer.
  std::string last_loss_;  // Why the last producer was lost, until the next one comes.
};

}  // namespace cudaipc
