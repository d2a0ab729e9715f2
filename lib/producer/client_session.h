// SPDX-License-Identifier: LGPL-2.1-or-later
// The producer's side of one connection: it reads what the consumer says, and goes through these
// phases. Its FrameSender does the sending.
//
//              hello              goodbye, the producer's end,
//   greeting ---------> joined -----------------------------> lingering
//    |    |               |        or a fault of ours             |
//    |    | hello for     | the socket closes,                    | the socket closes,
//    |    v the status    | or a protocol error                   | or a protocol error
//    |  informed          v                                       |
//    +----+------------> closed <---------------------------------+
//   refused, silent, or answered
#pragma once

#include "producer/frame_sender.h"
#include "producer/session_watch.h"
#include "producer/stall_clock.h"

namespace cudaipc {

// Any thread may use it, with the producer's mutex. It never blocks.
class ClientSession {
 public:
  ClientSession(SessionContext& context, ConsumerId id, uid_t uid, Transport transport);
  ClientSession(const ClientSession&) = delete;

  bool is_greeting() const { return phase_ == Phase::greeting; }
  bool is_joined() const { return phase_ == Phase::joined; }
  bool is_closed() const { return phase_ == Phase::closed; }
  bool may_hold_frames() const { return is_joined() || phase_ == Phase::lingering; }
  bool is_ready() const { return is_joined() && is_ready_; }
  bool is_ready_with_route() const { return is_ready() && !sender_.route().awaited_until(); }
  bool is_waited_for() const { return is_joined() && status_.lossless && !status_.stalled; }
  bool holds_up_memory() const { return is_waited_for() && holds_.count() > 0; }
  bool awaits_results() const { return is_joined() && holds_.results_wait() > Duration::zero(); }
  // Whether it is still to be sent something that was published.
  bool has_output_left() const {
    return !transport_.is_flushed() || (awaits_room() && sender_.replay());
  }
  // When it said goodbye, if it has and still keeps frames of its own.
  std::optional<Time> lingering_since() const;
  const Transport& transport() const { return transport_; }
  ConsumerId id() const { return status_.id; }
  const std::string& name() const { return status_.name; }
  uid_t uid() const { return status_.uid; }
  wire::ConsumerStatus status() const;
  // Its gates still open after it has left, for what is in its backlog.
  FrameSender& sender() { return sender_; }

  // The answers to a hello. join() throws, with no effect, if there are no resources for a ring.
  // `state` must outlive the session.
  void join(const wire::Hello& hello, const StreamState& state, Sequence last,
            const Location& location, Duration history, std::optional<Replay> replay);
  void inform(const wire::Status& status);
  // Tells it what has changed among the context's terms, and what follows from that.
  void update_terms();
  void refuse(const std::string& reason, Origin origin = Origin::here());
  // Without a word, so a consumer tries again until its connection timeout.
  void close(const std::string& reason = {});

  // These end the stream for it. It keeps its frames until it closes the connection.
  void dismiss(const std::string& failure);
  void dismiss_as_refused(const std::string& reason);
  void dismiss_without_backlog(const Error& failure);
  void end_output() { transport_.end_output(); }
  void say_goodbye(Sequence last);
  void send_retire(PoolId pool) { transport_.send(wire::Retire{pool}); }

  // The publisher must wait for it. Returns until when, or nothing once that has made it stalled.
  std::optional<Time> block(Obstacle obstacle);
  StallClock& stall_clock() { return stall_clock_; }
  void stall();

  // It makes no system call, and so misses a closed socket unless check_socket() is first.
  void read();
  void check_socket() { transport_.check_socket(); }
  // The publisher calls these around its sleep on the socket. The first is false if it must not.
  bool publisher_will_sleep();
  void publisher_has_woken();

  // The service thread's part. While frames flow, the publisher reads a consumer that takes them.
  pollfd prepare_poll(bool frames_flow);
  // After prepare_poll(). It is in the past if something waits that the socket may not show.
  Time deadline() const;
  void serve(bool has_events, Time now);

  // Follows up what sending has left behind. Call it before the producer's mutex is unlocked.
  void settle();
  bool is_settled() const { return transport_.is_quiet() && !failure_ && !is_unheard(); }

 private:
  enum class Phase { greeting, joined, lingering, informed, closed };

  const Log& log() const { return context_.notifier.log(); }
  void notify(ProducerNotice::Kind kind, std::string text = {}, wire::Event event = {});
  void leave(Phase phase, const std::string& reason);
  void linger(const std::string& reason);
  void fail(const Error& error);
  void mark_ready();
  wire::Terms agree_on_terms();
  void stop_awaiting_answer();
  void stop_reading(const std::exception& error);
  void note_life();
  // Its next release makes room for the frame that it is behind with.
  bool awaits_room() const {
    return is_joined() && sender_.is_taking() && (sender_.is_behind() || sender_.replay());
  }
  bool is_unheard() const { return awaits_room() && !watch_.hears_releases(); }

  void on_hello(const wire::Hello& hello, Fd& ring);
  void handle(const wire::Release& release);
  void handle(const wire::Waiting& waiting);
  void handle(const wire::LetGo& let_go);
  void handle(const wire::Demand& demand);
  void handle(const wire::ReadOnly& wish);
  void handle(const wire::Awaited& awaited);
  void handle(const wire::Answer& answer);
  void handle(wire::Event& event);
  void handle(const wire::Goodbye& goodbye);

  SessionContext& context_;
  Transport transport_;
  wire::Decoder<wire::ToProducer> decoder_;
  Phase phase_ = Phase::greeting;
  wire::ConsumerStatus status_;
  ClientHolds holds_{context_, transport_, status_};
  FrameSender sender_{context_, transport_, status_, holds_};
  SessionWatch watch_{transport_};
  StallClock stall_clock_{context_.stall_timeout};
  bool is_ready_ = false;
  bool insists_on_lossless_ = false;
  wire::Demand demand_;
  wire::Terms terms_;             // That it has been told.
  bool is_unreadable_ = false;    // We have lost a message, and can only wait for it to close.
  std::optional<Error> failure_;  // Until settle() has acted on it.
  Time deadline_;                 // For its hello, and then for counting as ready.
  std::optional<Time> goodbye_at_;
};

}  // namespace cudaipc
