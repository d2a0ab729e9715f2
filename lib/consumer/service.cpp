// SPDX-License-Identifier: LGPL-2.1-or-later
#include "consumer/service.h"

#include <algorithm>
#include <thread>

namespace cudaipc {
namespace {

using namespace std::chrono_literals;
using Lock = ConsumerCore::Lock;

// While the receiver keeps coming back, this thread looks in only this often.
constexpr Duration nap = 2ms;
constexpr Duration out_of_memory_retry = 50ms;
// A frozen consumer of ours must not keep us from getting new pools.
constexpr Duration longest_let_go_wait = 1s;

}  // namespace

void ConsumerService::run() {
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

void ConsumerService::serve_once(Lock& lock) {
  ConsumerCore& core = *core_;
  Subscription& subscription = core.subscription;
  Time deadline = subscription.keep_connecting();
  const bool receiver_is_about =
      std::exchange(frames_seen_, subscription.intake().frames()) != subscription.intake().frames();
  // A user who polls is woken by this thread, so then it may not nap.
  core.service_is_napping = receiver_is_about && !core.notifier.has_ready_fd();
  if (core.service_is_napping || !unmapped_.empty())
    deadline = std::min(deadline, Clock::now() + nap);

  const bool reads_current = !core.service_is_napping && !subscription.queue().is_full();
  core.notifier.set_service_listens(reads_current);
  subscription.update_wake();
  bool is_due = subscription.has_input() && core.notifier.needs_bell();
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
void ConsumerService::let_go(Lock& lock) {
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

void ConsumerService::tell_let_gos() {
  std::erase_if(unmapped_, [](const Unmapped& unmapped) {
    const bool is_due = unmapped.fd.expired() || Clock::now() >= unmapped.deadline;
    if (is_due)
      unmapped.connection->transport.send(wire::LetGo{unmapped.pool});
    return is_due;
  });
}
}  // namespace cudaipc
