// SPDX-License-Identifier: LGPL-2.1-or-later
// How a consumer is set up.
#pragma once

#include "consumer/notifier.h"
#include "consumer/router.h"
#include "os/address.h"

namespace cudaipc {

inline constexpr uint32_t usual_buffer_size = 3;

struct ConsumerOptions {
  std::string address = default_address;
  std::string name;
  // Unset is true for a stream that is not live, unless `buffer_size` or `max_rate` is set.
  std::optional<bool> lossless;
  bool taking = true;
  bool forward_eos = true;
  uint32_t window = 0;
  std::optional<uint32_t> buffer_size;
  Duration connection_timeout = std::chrono::seconds(5);  // Zero waits for ever.
  double max_rate = 0;
  RouteWishes wishes;
  Duration busy_poll{};
  Duration wake_ahead{};
  Duration rewind{};                // For the first connection.
  std::vector<uid_t> allowed_uids;  // Of producers at an address that anyone could have taken.
  bool wants_read_only = false;
  uint64_t results_wait_ns = 0;  // As in wire::Hello.
  bool wants_results_only = false;
  // Called under the consumer's mutex: it must neither block nor call back. Not called after the
  // consumer is destroyed.
  ConsumerNotifier::Observer observer;
  // For a user who never waits in receive(), and so spares its descriptors. It is called as the
  // observer is, whenever there may be something to receive.
  std::function<void()> on_news;
  Log log;
};

}  // namespace cudaipc
