// SPDX-License-Identifier: LGPL-2.1-or-later
// Keeps a producer's address open, and accepts connections on it.
#pragma once

#include "os/clock.h"
#include "os/socket_file.h"

namespace cudaipc {

// Not thread-safe, and never blocks.
class Listener {
 public:
  Listener(const Address& address, mode_t perms);

  // The listening socket, or -1 while accepting fails and polling it would spin.
  int fd(Time now) const { return now < rest_until_ ? -1 : socket_.fd(); }
  // When to call fd() and check_file() again.
  Time next_deadline(Time now) const;

  // The next connection, or none. Throws after turning one away for lack of descriptors.
  Fd accept();

  // Listens again if the socket file has been removed. Returns a warning, or nothing.
  std::string check_file(Time now);

 private:
  Address address_;
  SocketFile socket_;
  Fd spare_;  // Closed to make room for telling a consumer that we have no descriptor for it.
  Time rest_until_;
  Time next_check_;
  bool has_reported_loss_ = false;
};

}  // namespace cudaipc
