// SPDX-License-Identifier: LGPL-2.1-or-later
#include "consumer/dialer.h"

#include <algorithm>

#include "os/socket.h"

namespace cudaipc {
namespace {

using namespace std::chrono_literals;

constexpr Duration shortest_redial = 5ms;
constexpr Duration longest_redial = 100ms;

}  // namespace

Time Dialer::give_up_at(Time now) {
  searching_since_ = searching_since_.value_or(now);
  return deadline_after(timeout_, *searching_since_);
}

Fd Dialer::dial(Time now) {
  if (now < std::min(next_dial_, give_up_at(now)))
    return {};
  const Duration searched = now - searching_since_.value_or(now);
  next_dial_ = now + std::clamp<Duration>(searched / 8, shortest_redial, longest_redial);
  Fd socket = try_connect(address_, absence_);
  if (socket)
    absence_ = "the producer does not answer";
  return socket;
}

Time Dialer::next_deadline(Time now, bool awaits_welcome) {
  const Time deadline = give_up_at(now);
  if (now >= deadline) {
    throw Error(Errc::timeout, "no producer at ", quote(address_.text()), " within ",
                seconds(timeout_), " s: ", absence_,
                "; start the producer, check the address, or raise connection-timeout",
                last_loss_.empty() ? "" : ". The last one was lost: ", last_loss_);
  }
  return awaits_welcome ? deadline : std::min(deadline, next_dial_);
}

void Dialer::found() {
  searching_since_.reset();
  last_loss_.clear();
}

void Dialer::lost(std::string cause) {
  absence_ = "the producer closed the connection";
  if (!cause.empty())
    last_loss_ = std::move(cause);
}

}  // namespace cudaipc
