// SPDX-License-Identifier: LGPL-2.1-or-later
// The producer's side of one connection: what the consumer has said, what it has been told, and
// whether it has room for more.
#pragma once

#include "producer/client_holds.h"
#include "producer/route_choice.h"
#include "producer/session_watch.h"
#include "producer/state_sender.h"
#include "slots/frame_thinner.h"

namespace cudaipc {

// Not thread-safe, and never blocks.
class ClientSession {
 public:
  ClientSession(SessionContext& context, ConsumerId id, uid_t uid, Transport transport);
  ClientSession(const ClientSession&) = delete;

  bool is_greeting() const { return phase_ == Phase::greeting; }
  bool is_joined() const { return phase_ == Phase::joined; }
  bool is_closed() const { return phase_ == Phase::closed; }
  bool may_hold_frames() const { return is_joined() || phase_ == Phase::lingering; }
  bool is_ready() const { return is_joined() && is_ready_; }
  bool is_ready_with_route() const { return is_ready() && !answers_by(); }
  bool is_taking() const { return is_taking_; }
  bool is_waited_for() const { return is_joined() && status_.lossless && !status_.stalled; }
  bool holds_up_memory() const { return is_waited_for() && holds_.count() > 0; }
  bool downloads() const { return is_joined() && route_.downloads(); }
  bool uploads() const { return is_joined() && route_.route() == Route::upload; }
  // Until when its answer about a GPU is worth waiting for, if one is due.
  std::optional<Time> answers_by() const { return route_.awaited_until(); }
  // The publisher is to download its frame, or the service thread the kept one.
  bool awaits_download() const { return awaited_download_ != 0; }
  bool awaits_download_losslessly() const { return awaits_download() && is_waited_for(); }
  bool awaits_kept_download() const { return awaits_download() && is_owed_last_frame_; }
  // When it said goodbye, if it has and still holds frames.
  std::optional<Time> lingering_since() const;
  const Transport& transport() const { return transport_; }
  ConsumerId id() const { return status_.id; }
  const std::string& name() const { return status_.name; }
  wire::ConsumerStatus status() const;

  // The answers to a hello. `state` must outlive the session. join() throws, with no effect, if
  // there are no resources for a ring.
  void join(const wire::Hello& hello, const StreamState& state, Sequence last,
            const Location& location);
  void inform(const wire::Status& status);
  void refuse(const std::string& reason, Origin origin = Origin::here());
  // Without a word, so a consumer tries again until its connection timeout.
  void close(const std::string& reason = {});

  // These end the stream for it. It keeps its frames until it closes the connection.
  void dismiss(const std::string& failure);
  void dismiss_without_backlog(const Error& failure);
  void end_output() { transport_.end_output(); }
  void say_goodbye(Sequence last);

  // Sending.
  void send_stream();
  void send_event(const wire::Event& event);
  void send_end(Sequence last);
  void send_retire(PoolId pool) { transport_.send(wire::Retire{pool}); }
  void open_gate(Gate gate);
  void open_download_gate(Gate gate);
  void ask_about(const Location& location);
  // Whether it would get this forwarded frame only as a copy.
  bool needs_copy(const Outgoing& frame);
  // Sends the frame in the form that suits it, leaves it out, or counts it as a drop. A frame that
  // `is_kept` for joiners is owed to a paused consumer until the next.
  void offer(const Outgoing& frame, std::array<EncodedFrame, 2>& encodings, Gate gate,
             bool is_kept);
  // These do nothing unless it awaits the download of that frame.
  void offer_download(const wire::Frame& frame, bool is_last_slot, EncodedFrame& encoded,
                      Gate gate);
  void drop_download(Sequence sequence);
  // A frame that `was_early` came before it was able to take one, which it may be by now.
  void count_drop(const char* why, bool was_early = false);
  // The kept frame that it was owed, if any, is now a drop.
  void forget_debt();
  void forget_debt_if_paused();

  // If the producer must wait for it: until when. It is stalled once that time has passed.
  std::optional<Time> blocks_until(const Need& need);
  std::optional<Time> blocks_until(const Outgoing& frame);
  void forget_blocking() { blocking_since_.reset(); }
  void stall();
  // For the wait at the end of the stream, which began at `start`: when to give up on its backlog.
  Time drains_until(Time start) const;

  // Reading, and the service thread's part.
  // It makes no system call, and so misses a closed socket unless check_socket() is
  // first.
  void read();
  void check_socket() { transport_.check_socket(context_.inbox); }
  // The publisher calls these around its sleep on the socket. The first is false if it must not.
  bool publisher_will_sleep();
  void publisher_has_woken();
  // While frames flow, the publisher reads a consumer that takes them.
  pollfd prepare_poll(bool frames_flow);
  // After prepare_poll(). It is in the past if something waits that the socket may not show.
  Time deadline() const {
    return watch_.is_due() ? Time() : std::min(deadline_, answers_by().value_or(never));
  }
  void serve(bool has_events, Time now);
  // Follows up what sending has left behind. Call it before the producer's mutex is unlocked.
  void settle();
  bool is_settled() const { return transport_.is_quiet() && !failure_; }

 private:
  enum class Phase {
    greeting,   // Connected; no hello yet.
    joined,     // Gets the stream.
    lingering,  // Gets nothing new, and may still hold frames.
    informed,   // Asked for the status only; closed once that is sent.
    closed,
  };

  const wire::Stream* stream() const { return state_.state().stream(); }
  const Log& log() const { return context_.notifier.log(); }
  void notify(ProducerNotice::Kind kind, std::string text = {}, wire::Event event = {});
  void leave(Phase phase, const std::string& reason);
  void linger(const std::string& reason);
  void fail(const Error& error);
  void set_taking(bool taking);
  void mark_ready();
  void stop_reading(const std::exception& error);
  bool catch_up();
  void send_unsent_end();
  void open(Gate gate);
  void stop_awaiting_answer();
  bool takes_download(const Outgoing& frame) const { return frame.gpu && route_.downloads(); }
  Need need_for(const Outgoing& frame) const;
  const char* objection_to(const Need& need);
  void send_frame(const wire::Frame& frame, const ForeignFrame* origin, EncodedFrame& encoded,
                  Gate gate);
  void send_left_out();
  void send_last_frame();
  void settle_debt();
  std::optional<Time> awaits_forwarded_release(const Outgoing& frame);
  const char* lack_of_room(const Need& need);
  const char* lack_of_room_after_reading(const Need& need);

  void on_hello(const wire::Hello& hello, Fd& ring);
  void handle(const wire::Release& release);
  void handle(const wire::LetGo& let_go);
  void handle(const wire::Demand& demand);
  void handle(const wire::Keeping& keeping);
  void handle(const wire::Answer& answer);
  void handle(wire::Event& event);
  void handle(const wire::Goodbye& goodbye);

  SessionContext& context_;
  Transport transport_;
  wire::Decoder<wire::ToProducer> decoder_;
  Phase phase_ = Phase::greeting;
  wire::ConsumerStatus status_;
  bool is_taking_ = false;  // Only while it is joined.
  bool is_ready_ = false;
  bool was_told_end_ = false;
  bool is_unreadable_ = false;  // We have lost a message, and can only wait for it to close.

  FrameThinner thinner_;
  bool is_owed_last_frame_ = false;

  RouteChoice route_;
  Sequence awaited_download_ = 0;
  Gate download_gate_ = 0;  // The last that has opened.

  ClientHolds holds_{context_, transport_, status_};
  SessionWatch watch_{transport_};
  StateSender state_{transport_};
  std::optional<Sequence> unsent_end_;  // It follows the state.

  std::optional<Error> failure_;  // Until settle() has acted on it.

  Time deadline_;  // For its hello, and then for counting as ready.
  Time last_release_;
  std::optional<Time> blocking_since_;
  std::optional<Time> goodbye_at_;
};

}  // namespace cudaipc
