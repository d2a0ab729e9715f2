// SPDX-License-Identifier: LGPL-2.1-or-later
// A consumer's service thread. It connects, lets go of retired pools, and reads the socket while
// the receiver is away, so that old frames are dropped and the producer has room for new ones.
#pragma once

#include <algorithm>
#include <thread>
#include "consumer/core.h"

namespace cudaipc {

class ConsumerService {
 public:
  using Lock = ConsumerCore::Lock;

  explicit ConsumerService(std::shared_ptr<ConsumerCore> core) : core_(std::move(core)) {}

  // Returns once the consumer has stopped and its last frame is released.
  void run() {
    Lock lock(core_->mutex);
    for (;;) {
      try {
        core_->notifier.service().clear();
        let_go(lock);
        if (core_->has_stopped && core_->subscription.connections().empty())
          return;
        serve_once(lock);
        core_->answer_questions(lock);
      } catch (const std::bad_alloc&) {
        // The input that we have not served is still there when memory is back.
        core_->service_is_napping = false;
        lock.unlock();
        std::this_thread::sleep_for(out_of_memory_retry);
        lock.lock();
      }
    }
  }

 private:
  // While the receiver keeps coming back, this thread looks in only this often.
  static constexpr Duration nap = std::chrono::milliseconds(2);
  static constexpr Duration out_of_memory_retry = std::chrono::milliseconds(50);
  // A frozen consumer of ours must not keep us from getting new pools.
  static constexpr Duration longest_let_go_wait = std::chrono::seconds(1);

  void serve_once(Lock& lock) {
    ConsumerCore& core = *core_;
    Subscription& subscription = core.subscription;
    Time deadline = subscription.keep_connecting();
    const bool receiver_is_about = std::exchange(frames_seen_, subscription.intake().frames()) !=
                                   subscription.intake().frames();
    // A user who polls is woken by this thread, so then it may not nap.
    core.service_is_napping = receiver_is_about && !core.notifier.user_polls();
    if (core.service_is_napping || !unmapped_.empty())
      deadline = std::min(deadline, Clock::now() + nap);

    const bool reads_current = !core.service_is_napping && !subscription.queue().is_full();
    core.notifier.set_service_listens(reads_current);
    subscription.update_wake();
    bool is_due = subscription.has_input() && core.notifier.wake() != Wake::never;
    std::vector<pollfd> fds{{core.notifier.service().fd(), POLLIN, 0},
                            {reads_current ? core.notifier.service_input_fd() : -1, POLLIN, 0}};
    for (const auto& connection : subscription.connections()) {
      Transport& transport = connection->transport;
      const bool lingers = connection.get() != subscription.current() && connection->is_listening();
      if (lingers)
        transport.set_wake(Wake::always);
      is_due |= (lingers && transport.has_input()) || transport.has_found_room();
      if (const int events = (lingers ? POLLIN : 0) | transport.room_event(); events != 0)
        fds.push_back({transport.fd(), static_cast<short>(events), 0});
    }

    lock.unlock();
    wait_for(fds, is_due ? Time() : deadline);
    lock.lock();

    core.service_is_napping = false;
    core.notifier.set_service_listens(false);
    subscription.update_wake();
    for (const auto& connection : subscription.connections()) {
      subscription.check_socket(*connection);
      connection->transport.flush();
      if (connection->is_listening())
        subscription.read(*connection);
      // Whatever a former producer has in its ring, the present one's stream goes on.
      const std::optional<Error> failure = connection->transport.take_failure();
      if (failure &&
          (connection.get() == subscription.current() || failure->code() != Errc::protocol))
        subscription.fail(blamed_on("producer", *failure));
    }
    core.flush_releases(lock);
  }

  // CUDA wants importers to free before the exporter does, so the producer hears last. Only this
  // thread adds and removes connections, so the list stays as it is while the mutex is unlocked.
  void let_go(Lock& lock) {
    Subscription& subscription = core_->subscription;
    for (size_t i = 0; i < subscription.connections().size();) {
      Connection& connection = *subscription.connections()[i];
      const bool is_done = &connection != subscription.current() && connection.holds() == 0;
      if (is_done)
        connection.stop_listening();

      // Pools that only we have retired are let go by closing the socket.
      const bool tells_producer = connection.is_listening();
      for (std::unique_ptr<RemotePool>& pool : connection.take_unused_pools()) {
        const wire::PoolId id = pool->description.id;
        const std::weak_ptr<const Fd> fd = pool->fd;
        lock.unlock();
        pool.reset();
        lock.lock();
        CUDAIPC_LOG(core_->notifier.log(), info, "let go of pool ", id);
        if (tells_producer)
          unmapped_.push_back({&connection, id, fd, Clock::now() + longest_let_go_wait});
      }
      if (is_done) {
        std::erase_if(unmapped_,
                      [&](const Unmapped& pool) { return pool.connection == &connection; });
        subscription.remove(connection);
      } else {
        ++i;
      }
    }
    tell_let_gos();
  }

  void tell_let_gos() {
    std::erase_if(unmapped_, [](const Unmapped& unmapped) {
      const bool is_due = unmapped.fd.expired() || Clock::now() >= unmapped.deadline;
      if (is_due)
        unmapped.connection->transport.send(wire::LetGo{unmapped.pool});
      return is_due;
    });
  }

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
