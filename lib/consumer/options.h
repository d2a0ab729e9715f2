// SPDX-License-Identifier: LGPL-2.1-or-later
// How a consumer is set up.
#pragma once

#include "consumer/notifier.h"
#include "consumer/router.h"
#include "os/address.h"

namespace cudaipc {

struct ConsumerOptions {
  std::string address = default_address;
  std::string name;
  bool lossless = false;
  bool taking = true;
  bool forward_eos = true;
  uint32_t window = 0;
  uint32_t buffer_size = 3;
  Duration connection_timeout = std::chrono::seconds(5);  // Zero waits for ever.
  double max_rate = 0;
  RouteWishes wishes;
  Duration busy_poll{};
  Duration wake_ahead{};
  // Called under the consumer's mutex: it must neither block nor call back. Not called after the
  // consumer is destroyed.
  ConsumerNotifier::Observer observer;
  Log log;
};

}  // namespace cudaipc
