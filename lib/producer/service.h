// SPDX-License-Identifier: LGPL-2.1-or-later
// A producer's service thread. It accepts connections, drains backlogs, and reads what consumers
// send while the publisher does not.
#pragma once

#include "producer/core.h"
#include "producer/downloader.h"

namespace cudaipc {

class ProducerService {
 public:
  ProducerService(std::shared_ptr<ProducerCore> core, std::shared_ptr<Downloader> downloader)
      : core_(std::move(core)), downloader_(std::move(downloader)) {}

  // Returns once the producer has stopped and its last consumer has closed.
  void run();

 private:
  void serve_once(ProducerCore::Lock& lock);
  void serve_downloads(ProducerCore::Lock& lock);
  void accept();
  void limit_greetings();

  std::shared_ptr<ProducerCore> core_;
  std::shared_ptr<Downloader> downloader_;
  Sequence last_seen_ = 0;
};

}  // namespace cudaipc
