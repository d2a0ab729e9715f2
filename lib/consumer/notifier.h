// SPDX-License-Identifier: LGPL-2.1-or-later
// How a consumer's parts tell the application what has happened, and wake its two threads.
#pragma once

#include <functional>
#include <optional>

#include "os/log.h"
#include "os/poller.h"

namespace cudaipc {

struct ConsumerNotice {
  enum class Kind {
    connected,
    disconnected,  // `text` is "eos", "stopped", "lost" or "error".
    warning,
  };
  Kind kind;
  std::string text;
  Origin origin;
};

// Not thread-safe, except that a thread may wait on its poller.
class ConsumerNotifier {
 public:
  using Observer = std::function<void(ConsumerNotice)>;

  ConsumerNotifier(Observer observer, Log log);

  const Log& log() const { return log_; }
  void notify(ConsumerNotice::Kind kind, std::string text = {},
              Origin origin = Origin::here()) const;
  void drop_observer() { observer_ = nullptr; }

  // Input on this socket wakes the receiver if it is waiting, and otherwise the service thread.
  void watch(int socket);
  void forget(int socket);

  // The receiver calls these around its wait, so that waking it costs nothing at other times.
  Poller& receiver_will_wait(bool spins);
  void receiver_has_woken();
  bool receiver_spins() const { return receiver_spins_; }
  void wake_receiver();
  // Says whether there is something to receive.
  void announce(bool has_news);

  // For a user who polls. It is readable for as long as there is news.
  int ready_fd();
  bool has_ready_fd() const { return ready_.has_value(); }

  Wakeup& service() { return service_wakeup_; }
  int service_input_fd() const { return service_poller_.fd(); }

 private:
  Observer observer_;
  const Log log_;
  Poller receiver_poller_;
  Poller service_poller_;
  Wakeup receiver_wakeup_;
  Wakeup service_wakeup_;
  std::optional<Wakeup> ready_;
  bool receiver_waits_ = false;
  bool receiver_spins_ = false;
};

}  // namespace cudaipc
