// SPDX-License-Identifier: LGPL-2.1-or-later
// A consumer's service thread. It connects, lets go of retired pools, and reads the socket while
// the receiver is away, so that old frames are dropped and the producer has room for new ones.
#pragma once

#include "consumer/core.h"

namespace cudaipc {

class ConsumerService {
 public:
  explicit ConsumerService(std::shared_ptr<ConsumerCore> core) : core_(std::move(core)) {}

  // Returns once the consumer has stopped and its last frame is released.
  void run();

 private:
  void serve_once(ConsumerCore::Lock& lock);
  void let_go(ConsumerCore::Lock& lock);

  void tell_let_gos();

  // A pool that we have unmapped. Those that it was forwarded to may still have it.
  struct Unmapped {
    Connection* connection;
    wire::PoolId pool;
    std::weak_ptr<const Fd> fd;  // It lives until they have let go.
    Time deadline;
  };

  std::shared_ptr<ConsumerCore> core_;
  std::vector<Unmapped> unmapped_;
  uint64_t frames_seen_ = 0;
};

}  // namespace cudaipc
