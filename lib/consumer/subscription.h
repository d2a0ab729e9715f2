// SPDX-License-Identifier: LGPL-2.1-or-later
// A consumer's connections, to one producer after another. It dials, reads their messages, and says
// when the stream is over. Frames and events go to its Intake.
#pragma once

#include "consumer/dialer.h"
#include "consumer/intake.h"

namespace cudaipc {

// Not thread-safe, and never blocks.
class Subscription {
 public:
  // Both arguments must outlive it.
  Subscription(const ConsumerOptions& options, ConsumerNotifier& notifier);

  // Dials if need be, and returns when to be called again.
  Time keep_connecting();
  void connect(Transport transport);
  // It makes no system call, and so misses a closed socket unless check_socket() is
  // first.
  void read(Connection& connection);
  void check_socket(Connection& connection);
  // Tells the producer whether to wake us, as the notifier has it. Call it when that changes.
  void update_wake();
  // After that, a thread must not sleep on the socket while this holds.
  bool has_input() const { return current_ && current_->transport.has_input(); }

  // Null while there is no producer.
  Connection* current() const { return current_; }
  // Old ones stay until their last hold is released, since closing would let go of them all.
  const std::vector<std::unique_ptr<Connection>>& connections() const { return connections_; }
  // It must hold nothing, and not be the current one.
  void remove(const Connection& connection);

  // A GPU that a producer has asked about. Answer before take_next(), which drops what is out of
  // reach.
  std::optional<Location> question() const;
  void answer(const Location& gpu, const Router::Verdict& verdict);

  Intake& intake() { return intake_; }
  const DeliveryQueue& queue() const { return intake_.queue(); }
  std::optional<Intake::Next> take_next();

  // To the present producer. False if there is none, or its backlog has no room.
  bool send(const wire::ToProducer& message);
  void set_taking(bool taking);
  // These throw for a bad value.
  void set_max_rate(double max_rate);
  void set_address(const std::string& address);
  // Says goodbye, and ends the stream.
  void leave();
  void fail(const Error& error);

  bool has_ended() const { return has_ended_; }
  const std::optional<Error>& failure() const { return failure_; }
  bool has_news() const { return !queue().empty() || is_over(); }
  uint64_t last_serial() const { return last_serial_; }
  // The last that a producer has given, or null.
  const std::shared_ptr<const wire::Terms>& terms() const { return terms_; }
  const std::shared_ptr<const wire::Stream>& last_stream() const { return last_stream_; }

  std::weak_ptr<Upstream::Replier> replier;  // For each connection's Upstream.

 private:
  bool is_over() const { return has_ended_ || failure_; }
  const Log& log() const { return notifier_.log(); }
  wire::Hello hello() const;
  wire::Demand demand() const;
  void send_demand();
  void on_terms(Connection& connection, wire::Terms terms);
  void signal_presence(Connection& connection, bool is_there);

  template <class Message>
  void dispatch(Connection& connection, Message& message, Fd& fd);
  void on_welcome(Connection& connection, const wire::Welcome& welcome, Fd ring);
  void on_end(Connection& connection, const wire::End& end);
  void on_goodbye(Connection& connection, const wire::Goodbye& goodbye);
  void on_loss(Connection& connection, const std::string& cause);
  void disconnect(const char* reason, const std::string& failure = {});

  const ConsumerOptions& options_;
  ConsumerNotifier& notifier_;
  Dialer dialer_;
  uint64_t frame_interval_;
  std::vector<std::unique_ptr<Connection>> connections_;
  Connection* current_ = nullptr;
  uint64_t last_serial_ = 0;  // Of the last connection that was welcomed.

  Intake intake_;
  std::shared_ptr<const wire::Stream> last_stream_;
  std::string route_warning_;  // For the first frame that does not come in place.
  bool has_warned_of_route_ = false;
  bool has_ended_ = false;
  std::shared_ptr<const wire::Terms> terms_;
  std::optional<Error> failure_;
};

}  // namespace cudaipc
