// SPDX-License-Identifier: LGPL-2.1-or-later
// How a producer's parts tell the application what has happened, and wake its two threads.
#pragma once

#include <functional>

#include "os/log.h"
#include "os/poller.h"
#include "wire/messages.h"

namespace cudaipc {

struct ProducerNotice {
  enum class Kind {
    joined,
    left,     // `text` says why.
    ready,    // Producer::awaited_consumers() may have changed.
    warning,  // In `text`.
    failure,  // In `text`. Nothing more will be published.
    event,    // From a consumer, in `event`.
  };
  Kind kind;
  wire::ConsumerStatus consumer;
  std::string text;
  wire::Event event;
  Origin origin;
};

// Not thread-safe.
class ProducerNotifier {
 public:
  using Observer = std::function<void(ProducerNotice)>;

  ProducerNotifier(Observer observer, Log log)
      : observer_(std::move(observer)), log_(std::move(log)) {}

  const Log& log() const { return log_; }

  void notify(ProducerNotice notice) const {
    if (observer_)
      observer_(std::move(notice));
  }
  void warn(std::string text, Origin origin = Origin::here()) const {
    CUDAIPC_LOG(log_, warning, text);
    notify({.kind = ProducerNotice::Kind::warning, .text = std::move(text), .origin = origin});
  }
  void drop_observer() { observer_ = nullptr; }

  // The publisher calls these around its sleep, so that waking it costs nothing at other times.
  int publisher_will_sleep() {
    publisher_sleeps_ = true;
    return publisher_.fd();
  }
  void publisher_has_woken() {
    publisher_sleeps_ = false;
    publisher_.clear();
  }
  void wake_publisher() {
    if (publisher_sleeps_)
      publisher_.set();
  }

  Wakeup& service() { return service_; }

 private:
  Observer observer_;
  const Log log_;
  bool publisher_sleeps_ = false;
  Wakeup publisher_;
  Wakeup service_;
};

}  // namespace cudaipc
