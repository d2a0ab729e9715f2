// SPDX-License-Identifier: LGPL-2.1-or-later
// How a consumer's parts tell the application what has happened, and wake its two threads.
#pragma once

#include <atomic>
#include <functional>
#include <optional>

#include "os/bell.h"
#include "os/log.h"
#include "os/poller.h"
#include "transport/ring_cursors.h"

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

// Not thread-safe, except that the receiver may wait on its poller, or ask whether it is called.
class ConsumerNotifier {
 public:
  using Observer = std::function<void(ConsumerNotice)>;
  enum class Way { sleeps, polls };

  ConsumerNotifier(Observer observer, Log log, std::function<void()> on_news = nullptr)
      : observer_(std::move(observer)), on_news_(std::move(on_news)), log_(std::move(log)) {
    if (!on_news_)
      receiver_poller_.emplace().watch(receiver_wakeup_.emplace().fd());
  }

  const Log& log() const { return log_; }
  void notify(ConsumerNotice::Kind kind, std::string text = {},
              Origin origin = Origin::here()) const {
    if (kind == ConsumerNotice::Kind::warning)
      CUDAIPC_LOG(log_, warning, text);
    if (observer_)
      observer_({kind, std::move(text), origin});
  }

  void drop_observer() {
    observer_ = nullptr;
    on_news_ = nullptr;
  }

  // Input on this socket wakes the receiver if it is waiting, and otherwise the service thread.
  void watch(int socket) {
    if (receiver_poller_)
      receiver_poller_->watch_exclusively(socket);
    service_poller_.watch_exclusively(socket);
  }

  // Of the producer whose socket is watched. Only the receiver hears it.
  void watch_bell(Fd ear) {
    if (ear_ || !receiver_poller_ || !Bell::hush(ear))
      throw Error(Errc::protocol, "a bell that is none, or was not asked for");
    receiver_poller_->watch(ear.get());
    ear_ = std::move(ear);
  }
  // False if `fd` is not the bell's.
  bool hush_bell(int fd) const { return fd == ear_.get() && Bell::hush(ear_); }

  // With its bell.
  void forget(int socket) {
    if (receiver_poller_)
      receiver_poller_->forget(socket);
    if (const Fd ear = std::move(ear_))
      receiver_poller_->forget(ear.get());
    service_poller_.forget(socket);
  }

  // The receiver calls these around its wait, so that waking it costs nothing at other times.
  void receiver_will_wait(Way way) { receiver_ = way; }
  [[gnu::hot]] void receiver_has_woken() {
    receiver_.reset();
    receiver_is_called_.store(false, std::memory_order_relaxed);
    receiver_wakeup_->clear();
  }

  Poller& receiver_poller() { return receiver_poller_.value(); }
  void wake_receiver() {
    if (receiver_ == Way::polls)
      receiver_is_called_.store(true, std::memory_order_relaxed);
    else if (receiver_)
      receiver_wakeup_->set();
  }

  // For a receiver that polls the ring, and so does not see its poller.
  bool receiver_is_called() const { return receiver_is_called_.load(std::memory_order_relaxed); }

  // The service thread says whether it waits on service_input_fd().
  void set_service_listens(bool listens) { service_listens_ = listens; }
  // How the producer must tell of input, for the thread that depends on that.
  Wake wake() const {
    if (receiver_ == Way::sleeps)
      return ear_ ? Wake::by_bell : Wake::always;
    return !receiver_ && service_listens_ ? Wake::always : Wake::never;
  }

  // Says whether there is something to receive.
  [[gnu::hot]] void announce(bool has_news) {
    if (has_news)
      on_news_ ? on_news_() : wake_receiver();
    if (ready_ && has_news)
      ready_->set();
    else if (ready_)
      ready_->clear();
  }

  // For a user who polls. It is readable for as long as there is news.
  int ready_fd() {
    if (!ready_)
      ready_.emplace();
    return ready_->fd();
  }

  bool user_polls() const { return ready_ || on_news_; }

  Wakeup& service() { return service_wakeup_; }
  int service_input_fd() const { return service_poller_.fd(); }

 private:
  Observer observer_;
  std::function<void()> on_news_;
  const Log log_;
  std::optional<Poller> receiver_poller_;  // These two are absent with on_news.
  std::optional<Wakeup> receiver_wakeup_;
  Fd ear_;
  Poller service_poller_;
  Wakeup service_wakeup_;
  std::optional<Wakeup> ready_;
  std::optional<Way> receiver_;  // While it waits.
  std::atomic<bool> receiver_is_called_{false};
  bool service_listens_ = false;
};

}  // namespace cudaipc
