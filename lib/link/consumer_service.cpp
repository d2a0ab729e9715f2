// SPDX-License-Identifier: LGPL-2.1-or-later
// A consumer's service thread. It connects, lets go of retired pools, and reads the socket while
// the receiver is away, so that old frames are dropped and the producer has credit for new ones.

#include <algorithm>

#include "link/consumer_core.h"

namespace cudaipc {
namespace {

using namespace std::chrono_literals;

// While the receiver keeps coming back, the service thread looks in only this often.
constexpr Duration nap = 2ms;
constexpr Duration shortest_redial = 5ms;
constexpr Duration longest_redial = 100ms;

wire::Hello hello_for(const Consumer::Options& options, bool taking) {
  return wire::with_our_versions({.lossless = options.lossless,
                                  .taking = taking,
                                  .window = options.window,
                                  .name = options.name});
}

}  // namespace

ConsumerCore::ConsumerCore(Consumer::Options options)
    : options_(std::move(options)),
      address_(options_.address),
      observer_(options_.observer),
      taking_(options_.taking || options_.lossless) {
  wire::check(hello_for(options_, taking_));
  receiver_poller_.watch(receiver_wakeup_.fd());
}

bool ConsumerCore::stop() {
  Lock lock(mutex_);
  observer_ = nullptr;
  flush_releases(lock);
  lock.unlock();
  leave();
  lock.lock();
  stopped_ = true;
  service_wakeup_.set();
  return std::ranges::all_of(connections_, [](const auto& c) { return c->holds() == 0; });
}

void ConsumerCore::serve() {
  Lock lock(mutex_);
  for (;;) {
    service_wakeup_.clear();
    let_go(lock);
    if (stopped_ && connections_.empty())
      return;
    serve_once(lock);
  }
}

void ConsumerCore::serve_once(Lock& lock) {
  Time deadline = keep_connecting();
  const bool receiver_is_about =
      std::exchange(frames_seen_by_service_, frames_) != frames_ || receiver_is_spinning_;
  // A user who polls is woken by this thread, so then it may not nap.
  service_is_napping_ = receiver_is_about && !ready_;
  if (service_is_napping_)
    deadline = std::min(deadline, Clock::now() + nap);

  const bool reads_current = !service_is_napping_ && !waiting_.is_full();
  std::vector<pollfd> fds{{service_wakeup_.fd(), POLLIN, 0},
                          {reads_current ? service_poller_.fd() : -1, POLLIN, 0}};
  for (const auto& connection : connections_) {
    const bool lingers = connection.get() != current_ && connection->is_listening();
    const int events = (lingers ? POLLIN : 0) | (connection->channel.needs_room() ? POLLOUT : 0);
    if (events != 0)
      fds.push_back({connection->channel.fd(), static_cast<short>(events), 0});
  }

  lock.unlock();
  wait_for(fds, deadline);
  lock.lock();

  service_is_napping_ = false;
  for (const auto& connection : connections_) {
    connection->channel.flush();
    if (connection->is_listening())
      read(*connection);
    if (const std::optional<Error> failure = connection->channel.take_failure())
      fail(*failure);
  }
  flush_releases(lock);
}

// Returns when to be called again.
Time ConsumerCore::keep_connecting() try {
  // Every producer could leave a window of frames behind, and a lossless consumer drops none.
  const bool is_behind = !current_ && options_.lossless && waiting_.frames() > 0;
  if (is_over() || is_behind || (current_ && current_->is_welcomed()))
    return never;

  const Time now = Clock::now();
  searching_since_ = searching_since_.value_or(now);
  const Time deadline = deadline_after(options_.connection_timeout, *searching_since_);
  if (!current_ && now >= std::min(next_dial_, deadline)) {
    next_dial_ =
        now + std::clamp<Duration>((now - *searching_since_) / 8, shortest_redial, longest_redial);
    dial();
  }
  if (now >= deadline) {
    throw Error(Errc::timeout, "no producer at ", quote(address_.text()), " within ",
                seconds(options_.connection_timeout), " s: ", absence_,
                "; start the producer, check the address, or raise connection-timeout",
                last_loss_.empty() ? "" : ". The last one was lost: ", last_loss_);
  }
  return current_ ? deadline : std::min(deadline, next_dial_);
} catch (const Error& error) {
  fail(error);
  return never;
}

void ConsumerCore::dial() {
  Fd socket = try_connect(address_, absence_);
  if (!socket)
    return;
  absence_ = "the producer does not answer";
  current_ = connections_
                 .emplace_back(std::make_unique<Connection>(std::move(socket), last_serial_ + 1,
                                                            options_.window))
                 .get();
  receiver_poller_.watch_exclusively(current_->channel.fd());
  service_poller_.watch_exclusively(current_->channel.fd());
  current_->channel.send(hello_for(options_, taking_));
}

// CUDA wants importers to free before the exporter does, so the producer hears last.
void ConsumerCore::let_go(Lock& lock) {
  for (size_t i = 0; i < connections_.size();) {
    Connection& connection = *connections_[i];
    const bool is_done = &connection != current_ && connection.holds() == 0;
    if (is_done)
      connection.stop_listening();

    std::vector<std::unique_ptr<RemotePool>> unused = connection.take_unused_pools();
    // Those that only we have retired are let go by closing the socket.
    std::vector<wire::PoolId> retired_by_producer;
    for (const auto& pool : unused) {
      if (connection.is_listening())
        retired_by_producer.push_back(pool->description.id);
    }
    if (!unused.empty()) {
      lock.unlock();
      unused.clear();
      lock.lock();
    }
    for (const wire::PoolId pool : retired_by_producer)
      connection.channel.send(wire::LetGo{pool});

    if (is_done)
      connections_.erase(connections_.begin() + static_cast<ptrdiff_t>(i));
    else
      ++i;
  }
}

}  // namespace cudaipc
