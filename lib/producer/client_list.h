// SPDX-License-Identifier: LGPL-2.1-or-later
// All of a producer's sessions, in whatever phase.
#pragma once

#include "producer/client_session.h"

namespace cudaipc {

// Shared, so that a thread which polls its socket keeps that open.
using SharedSession = std::shared_ptr<ClientSession>;

// Not thread-safe. Only add() and prune() change the list.
class ClientList {
 public:
  explicit ClientList(SessionContext& context) : context_(context) {}

  auto begin() const { return sessions_.begin(); }
  auto end() const { return sessions_.end(); }
  size_t count(bool (ClientSession::*is_counted)() const) const {
    return static_cast<size_t>(std::ranges::count_if(sessions_, is_counted));
  }
  const SharedSession& find(ConsumerId id) const {
    return *std::ranges::find(sessions_, id, &ClientSession::id);
  }

  ClientSession& add(Transport transport, uid_t uid) {
    return *sessions_.emplace_back(
        std::make_shared<ClientSession>(context_, ++last_id_, uid, std::move(transport)));
  }
  void prune() {
    std::erase_if(sessions_, [](const SharedSession& session) { return session->is_closed(); });
  }

  // Reads those that may have released frames.
  void read_all() {
    last_read_ = Clock::now();
    for (const SharedSession& session : sessions_) {
      if (session->may_hold_frames())
        session->read();
    }
  }
  // The same, and it also notices those that have closed. That costs a system call for each.
  void check_all() {
    for (const SharedSession& session : sessions_)
      session->check_socket();
    read_all();
    context_.leases.check();
  }
  Time last_read() const { return last_read_; }

 private:
  SessionContext& context_;
  std::vector<SharedSession> sessions_;
  ConsumerId last_id_ = 0;
  Time last_read_;
};

}  // namespace cudaipc
