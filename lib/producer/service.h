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
  void run() {
    ProducerCore::Lock lock(*core_);
    while (core_->listener || core_->has_holders()) {
      try {
        serve_once(lock);
        serve_downloads(lock);
      } catch (const std::bad_alloc&) {
        // The input that we have not served is still there when memory is back.
        lock.wait_for({}, Clock::now() + nap);
      }
    }
  }

 private:
  // While frames flow the publisher reads the releases. This thread then looks in only this often,
  // instead of waking for each.
  static constexpr Duration nap = std::chrono::milliseconds(50);
  static constexpr size_t max_greetings = 128;

  void serve_once(ProducerCore::Lock& lock) {
    ProducerCore& core = *core_;
    Time now = Clock::now();
    const Sequence last = core.output.frames().last();
    const bool frames_flow = std::exchange(last_seen_, last) != last;
    Time deadline = std::min(frames_flow ? now + nap : never,
                             core.listener ? core.listener->next_deadline(now) : never);

    const std::vector<SharedSession> polled(core.clients.begin(), core.clients.end());
    std::vector<pollfd> fds;
    for (const SharedSession& session : polled) {
      fds.push_back(session->prepare_poll(frames_flow));
      deadline = std::min(deadline, session->deadline());
    }
    // A poll of a descriptor that another thread closes would be of whatever takes its number.
    std::vector<SharedFd> leases;
    for (const Leases::Lessee& lessee : core.sessions.leases.running())
      fds.push_back({leases.emplace_back(lessee.watched)->get(), 0, 0});
    fds.push_back({core.notifier.service().fd(), POLLIN, 0});
    fds.push_back({core.listener ? core.listener->fd(now) : -1, POLLIN, 0});

    core.listener_is_polled = core.listener != nullptr;
    lock.wait_for(fds, deadline);
    core.listener_is_polled = false;
    core.listener_is_polled.notify_all();
    core.notifier.service().clear();

    now = Clock::now();
    // First, so that a consumer which restarts is not refused for the place that it has just left.
    if (fds.back().revents || core.clients.count(&ClientSession::is_greeting) > 0)
      core.clients.check_all();
    if (fds.back().revents)
      accept();
    for (size_t i = 0; i < polled.size(); ++i)
      polled[i]->serve(fds[i].revents != 0, now);
    core.sessions.leases.check();
    if (std::string warning = core.listener ? core.listener->check_file(now) : ""; !warning.empty())
      core.notifier.warn(std::move(warning));
  }

  void serve_downloads(ProducerCore::Lock& lock) {
    const Output& output = core_->output;
    const auto downloads = [](const FrameSender& sender) { return sender.route().downloads(); };
    if (output.has_sender(
            [](const FrameSender& sender) { return sender.awaited_download() != nullptr; }))
      lock.unlocked([this] { downloader_->serve_kept(); });
    else if (downloader_->has_memory() && !output.has_sender(downloads))
      lock.unlocked([this] { downloader_->free_memory(); });
  }

  void accept() try {
    for (size_t i = 0; core_->listener && i < max_greetings; ++i) {
      Fd socket = core_->listener->accept();
      if (!socket)
        return;
      const uid_t uid = peer_uid(socket.get());
      ClientSession& session =
          core_->clients.add(Transport(std::move(socket), Transport::Role::producer), uid);
      if (const auto objection = core_->admission.objection_to(uid))
        session.refuse(*objection);
      limit_greetings();
    }
  } catch (const Error& error) {
    core_->notifier.warn(error.what(), error.origin());
  }

  // Connections that say nothing must not use up the descriptors. In a crowd of real consumers the
  // oldest has usually spoken by now. If it has not, it is closed and tries again.
  void limit_greetings() {
    if (core_->clients.count(&ClientSession::is_greeting) <= max_greetings)
      return;
    ClientSession& oldest = **std::ranges::find_if(core_->clients, &ClientSession::is_greeting);
    oldest.read();
    if (oldest.is_greeting()) {
      CUDAIPC_LOG(core_->notifier.log(), info,
                  "closed one of too many connections that say no hello");
      oldest.close();
    }
  }

  std::shared_ptr<ProducerCore> core_;
  std::shared_ptr<Downloader> downloader_;
  Sequence last_seen_ = 0;
};

}  // namespace cudaipc
