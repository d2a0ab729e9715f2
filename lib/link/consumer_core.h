// SPDX-License-Identifier: LGPL-2.1-or-later
// What a Consumer, its frames and its service thread share. It lives as long as the last of them.
//
// consumer_receive.cpp has the user's side, consumer_input.cpp handles the producer's messages, and
// consumer_service.cpp is the service thread.
#pragma once

#include <atomic>
#include <mutex>

#include "link/consumer.h"
#include "link/waiting_room.h"
#include "memory/fence_queue.h"
#include "os/poller.h"

namespace cudaipc {

class ConsumerCore : public std::enable_shared_from_this<ConsumerCore> {
 public:
  using Delivery = Consumer::Delivery;
  using Notice = Consumer::Notice;

  explicit ConsumerCore(Consumer::Options options);

  // The service thread. Returns once the consumer has stopped and its last frame is released.
  void serve();
  // Returns whether serve() is about to return.
  bool stop();

  Delivery receive(Time deadline);
  void release(const Hold& hold, std::shared_ptr<Device> device, const Work& work);
  void count_import() { imports_.fetch_add(1, std::memory_order_relaxed); }
  void set_interrupted(bool interrupted);
  int ready_fd();
  void set_taking(bool taking);
  void leave(const Error* failure = nullptr);
  Consumer::Sent send_upstream(const wire::Event& event);
  Consumer::Stats stats();

 private:
  using Lock = std::unique_lock<std::mutex>;

  // Everything below needs the mutex. Those that take the lock drop it for a while.

  // consumer_receive.cpp
  std::optional<Delivery> take_next();
  void wait_for_input(Lock& lock, Time spin_until, Time deadline);
  void flush_releases(Lock& lock);
  void release_after(Lock& lock, std::span<const Hold> holds, std::shared_ptr<Device> device,
                     const Work& work);
  void send_release(std::span<const Hold> holds, bool dropped);
  void drop_waiting_frames(size_t keep);
  void drop_stale_frames(const Connection& connection);
  void announce_change();

  // consumer_input.cpp
  void read(Connection& connection);
  template <class Message>
  void dispatch(Connection& connection, Message& message, Fd& fd);
  void on_frame(Connection& connection, wire::Frame& frame);
  void on_event(Connection& connection, wire::Event& event);
  void on_end(Connection& connection, const wire::End& end);
  void on_goodbye(Connection& connection, const wire::Goodbye& goodbye);
  void on_loss(Connection& connection, const std::string& cause);
  void disconnect(const char* reason, const std::string& failure = {});
  void fail(const Error& error);
  void notify(Notice::Kind kind, std::string text = {});
  bool is_over() const { return ended_ || failure_; }

  // consumer_service.cpp
  void serve_once(Lock& lock);
  Time keep_connecting();
  void dial();
  void let_go(Lock& lock);

  const Consumer::Options options_;
  const Address address_;
  std::atomic<uint64_t> imports_{0};
  // Both watch the current socket, and input wakes the receiver if it waits, or else the service.
  Poller receiver_poller_;
  Poller service_poller_;

  std::mutex mutex_;  // Guards all that follows, except fences_.
  std::function<void(Notice)> observer_;
  // Only the service thread adds and removes. Old ones stay until their last hold is released.
  std::vector<std::unique_ptr<Connection>> connections_;
  Connection* current_ = nullptr;
  uint64_t last_serial_ = 0;  // Of the last connection that was welcomed.
  std::optional<Time> searching_since_;
  Time next_dial_;
  std::string absence_;    // Why the last attempt found no producer.
  std::string last_loss_;  // Why the last producer was lost, until the next one comes.
  Inbox inbox_;

  WaitingRoom waiting_;
  bool taking_;
  bool ended_ = false;
  std::shared_ptr<const wire::Stream> last_stream_;
  std::optional<Error> failure_;
  bool stopped_ = false;

  // Released by the user, and kept back so that one fence and one message serve several.
  std::vector<Hold> released_;
  std::shared_ptr<Device> released_device_;
  wire::Release release_message_;

  uint64_t frames_ = 0;
  uint64_t skipped_ = 0;

  bool interrupted_ = false;
  bool receiver_is_waiting_ = false;
  bool receiver_is_spinning_ = false;
  bool service_is_napping_ = false;
  uint64_t frames_seen_by_service_ = 0;
  Wakeup receiver_wakeup_;
  Wakeup service_wakeup_;
  std::optional<Wakeup> ready_;  // Made for the user who polls.

  FenceQueue fences_;  // Last, because its callbacks use the rest.
};

}  // namespace cudaipc
