// SPDX-License-Identifier: LGPL-2.1-or-later
// A producer's service thread. It accepts connections, drains backlogs, and reads what consumers
// send while the publisher does not.
#pragma once

#include "producer/core.h"

namespace cudaipc {

class ProducerService {
 public:
  explicit ProducerService(std::shared_ptr<ProducerCore> core) : core_(std::move(core)) {}

  // Returns once the producer has stopped and its last consumer has closed.
  void run();

 private:
  void serve_once(ProducerCore::Lock& lock);
  void accept();
  void limit_greetings();

  std::shared_ptr<ProducerCore> core_;
  Sequence last_seen_ = 0;
};

}  // namespace cudaipc
