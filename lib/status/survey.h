// SPDX-License-Identifier: LGPL-2.1-or-later
// Asks producers for their status, without joining them.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "os/clock.h"
#include "wire/messages.h"

namespace cudaipc {

inline constexpr Duration default_status_timeout = std::chrono::seconds(2);

struct Reading {
  std::string address;
  std::optional<wire::Status> status;  // Unless the producer did not answer.
  std::string problem;                 // Empty if it is healthy.
  bool was_refused = false;
};

wire::Status fetch_status(const std::string& address, Duration timeout);

// Asks them all at once, so that frozen producers share one timeout.
std::vector<Reading> survey(std::span<const std::string> addresses, Duration timeout);

// The paths of the sockets in a directory, sorted.
std::vector<std::string> sockets_in(const std::string& directory);

}  // namespace cudaipc
