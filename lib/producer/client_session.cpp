// SPDX-License-Identifier: LGPL-2.1-or-later
#include "producer/client_session.h"

namespace cudaipc {
namespace {

using namespace std::chrono_literals;
using Kind = ProducerNotice::Kind;

constexpr Duration hello_timeout = 5s;
constexpr Duration paused_joiner_grace = 1s;
// So that a consumer which floods its socket cannot keep the producer's mutex.
constexpr int max_batches_per_read = 8;

}  // namespace

ClientSession::ClientSession(SessionContext& context, ConsumerId id, uid_t uid, Transport transport)
    : context_(context),
      transport_(std::move(transport)),
      status_{.id = id, .uid = uid},
      deadline_(Clock::now() + hello_timeout) {}

std::optional<Time> ClientSession::lingering_since() const {
  return phase_ == Phase::lingering && holds_.in_window() > 0 ? goodbye_at_ : std::nullopt;
}

wire::ConsumerStatus ClientSession::status() const {
  wire::ConsumerStatus status = status_;
  if (is_joined()) {
    const wire::Stream* stream = sender_.stream();
    status.window = holds_.window(stream);
    status.held = static_cast<uint32_t>(holds_.in_window());
    status.passed_on = static_cast<uint32_t>(holds_.count()) - status.held;
    if (const std::optional<Time> since = holds_.since())
      status.oldest_hold_ns = static_cast<uint64_t>(Duration(Clock::now() - *since).count());
    if (stream && stream->location.backend == Backend::cuda)
      status.route = sender_.route().route();
  }
  return status;
}

void ClientSession::notify(Kind kind, std::string text, wire::Event event) {
  context_.notifier.notify({kind, status_, std::move(text), std::move(event)});
}

// ---- Joining and leaving ----

void ClientSession::join(const wire::Hello& hello, const StreamState& state, Sequence last,
                         const Location& location, Duration history, std::optional<Replay> replay) {
  assert(is_greeting());
  insists_on_lossless_ = hello.lossless;
  demand_ = {hello.taking, hello.frame_interval, hello.follows_stream};
  terms_ = agree_on_terms();
  transport_.greet(
      wire::Welcome{.last_sequence = last,
                    .monotonic_epoch = monotonic_epoch_ns(),
                    .consumer = id(),
                    .stall_timeout_ns = static_cast<uint64_t>(context_.stall_timeout.count()),
                    .terms = terms_,
                    .history_ns = static_cast<uint64_t>(history.count()),
                    .starts_in_the_past = replay.has_value()});
  holds_.open(hello);
  phase_ = Phase::joined;
  if (awaits_results())
    context_.set_awaited();
  if (hello.wants_read_only)
    handle(wire::ReadOnly{});
  deadline_ = Clock::now() + paused_joiner_grace;
  sender_.start(hello, state, last, std::move(replay));
  holds_.give_lease();
  if (hello.wants_bell)
    transport_.offer_bell();
  sender_.ask_about(location);
  CUDAIPC_LOG(log(), info, "consumer ", quote(name()), " has joined: uid ", status_.uid,
              status_.lossless ? ", lossless" : ", lossy");
  notify(Kind::joined);
  sender_.catch_up();
  if (sender_.is_taking())
    mark_ready();
}

wire::Terms ClientSession::agree_on_terms() {
  wire::Terms terms = context_.terms;
  terms.uid = status_.uid;
  const bool follows_stream =
      demand_.follows_stream && (demand_.frame_interval == 0 || terms.is_awaited);
  terms.lossless =
      insists_on_lossless_ || (follows_stream && !terms.is_live && context_.allows_lossless);
  status_.lossless = terms.lossless;
  status_.stalled &= terms.lossless;
  stall_clock_.set_timeout(terms.lossless ? context_.patience() : context_.stall_timeout);
  return terms;
}

void ClientSession::update_terms() {
  if (!is_joined())
    return;
  if (const wire::Terms terms = agree_on_terms(); std::exchange(terms_, terms) != terms)
    transport_.send(terms);
  sender_.set_taking(demand_.taking);
  sender_.catch_up();
  if (sender_.is_taking())
    mark_ready();
  else
    context_.notifier.service().set();  // The publisher will not be reading its next demand.
  context_.notifier.wake_publisher();
}

void ClientSession::inform(const wire::Status& status) {
  assert(is_greeting());
  transport_.send(status);
  phase_ = Phase::informed;
}

void ClientSession::mark_ready() {
  deadline_ = never;
  if (std::exchange(is_ready_, true))
    return;
  notify(Kind::ready);
  context_.notifier.wake_publisher();
}

void ClientSession::refuse(const std::string& reason, Origin origin) {
  transport_.send_last(wire::Refusal{reason});
  const std::string who =
      name().empty() ? cat("a consumer of uid ", status_.uid) : cat("consumer ", quote(name()));
  context_.notifier.warn(cat("refused ", who, ": ", reason), origin);
  close(reason);
}

void ClientSession::close(const std::string& reason) {
  leave(Phase::closed, reason);
}

void ClientSession::linger(const std::string& reason) {
  leave(may_hold_frames() ? Phase::lingering : Phase::closed, reason);
}

// The fault is ours, so the frames that it holds stay its own until it closes.
void ClientSession::fail(const Error& error) {
  const std::string reason = cat("the producer cannot serve this consumer: ", error.what());
  transport_.send_last(wire::Refusal{reason});
  linger(reason);
  context_.notifier.warn(cat("cannot serve consumer ", quote(name()), ": ", error.what()),
                         error.origin());
}

void ClientSession::dismiss(const std::string& failure) {
  if (is_joined())
    transport_.send(wire::Goodbye{failure});
  linger(failure);
}

void ClientSession::dismiss_as_refused(const std::string& reason) {
  transport_.send_last(wire::Refusal{reason});
  linger(reason);
  context_.notifier.warn(cat("refused consumer ", quote(name()), ": ", reason));
}

void ClientSession::dismiss_without_backlog(const Error& failure) {
  transport_.send_last(wire::Goodbye{failure.what()});
  linger(failure.what());
}

void ClientSession::say_goodbye(Sequence last) {
  if (is_joined()) {
    sender_.send_end(last, true);
    transport_.send(wire::Goodbye{});
  }
  check_socket();
  read();
  linger("the producer stopped");
}

void ClientSession::leave(Phase phase, const std::string& reason) {
  if (is_closed())
    return;
  const bool was_joined = is_joined();
  const bool frees_frames = phase == Phase::closed && may_hold_frames();
  assert(phase == Phase::closed || may_hold_frames());
  phase_ = phase;
  sender_.stop();
  deadline_ = never;
  context_.notifier.service().set();
  context_.notifier.wake_publisher();
  if (phase == Phase::closed) {
    transport_.stop_sending();
    context_.has_closed_session = true;
  }
  if (frees_frames)
    holds_.close();
  if (was_joined) {
    CUDAIPC_LOG(log(), info, "consumer ", quote(name()), " has left: ", reason);
    notify(Kind::left, reason);
  }
}

// ---- Waiting for it ----

std::optional<Time> ClientSession::block(Obstacle obstacle) {
  assert(is_waited_for());
  // It cannot release frames that our own GPU work keeps from it.
  if (transport_.is_gated()) {
    stall_clock_.stop();
    return never;
  }
  if (!stall_clock_.is_running())
    CUDAIPC_LOG(log(), debug, "waiting for lossless consumer ", quote(name()), ": ",
                describe(obstacle));
  const Time now = Clock::now();
  if (const Time limit = stall_clock_.run(now, obstacle); now < limit)
    return limit;
  stall();
  return std::nullopt;
}

void ClientSession::stall() {
  status_.stalled = true;
  stall_clock_.stop();
  // A consumer that reads nothing would otherwise have its backlog grow with every stall.
  if (transport_.has_room(0))
    transport_.send(wire::Stalled{static_cast<uint64_t>(context_.stall_timeout.count())});
  context_.notifier.warn(cat("lossless consumer ", quote(name()), " has blocked the producer for ",
                             seconds(context_.stall_timeout),
                             " s and is skipped until it releases a frame; ",
                             "speed it up, or raise stall-timeout"));
}

[[gnu::hot]] void ClientSession::note_life() {
  if (!status_.lossless)
    return;
  stall_clock_.stop();
  ++context_.signs_of_life;
  if (has_output_left())
    stall_clock_.note_life(Clock::now());
}

// ---- Reading ----

[[gnu::hot]] void ClientSession::read() try {
  const auto dispatch = [this]<class Message>(Message& message, Fd& fd) {
    if (is_closed() || phase_ == Phase::informed) {
      fd = {};
      return;
    }
    if (is_greeting() != std::is_same_v<Message, wire::Hello>)
      throw Error(Errc::protocol, "a message out of order: hello comes first, and once");
    if constexpr (std::is_same_v<Message, wire::Hello>)
      on_hello(message, fd);
    else
      handle(message);
  };
  Transport::Input input = Transport::Input::more;
  for (int i = 0; i < max_batches_per_read && input == Transport::Input::more && !is_closed();
       ++i) {
    input = is_unreadable_ ? transport_.skip_input() : transport_.receive(decoder_, dispatch);
  }
  if (input == Transport::Input::closed)
    close("lost");
  else if (input == Transport::Input::more)
    context_.notifier.service().set();  // The service thread ends its nap, and reads the rest.
} catch (const Error& error) {
  // The knocks behind a hello that we have turned down are no messages.
  if (is_closed())
    return;
  if (error.code() == Errc::protocol || is_greeting() || is_unreadable_)
    refuse(blamed_on("consumer", error).what(), error.origin());
  else
    stop_reading(error);
} catch (const std::bad_alloc& error) {
  stop_reading(error);
}

void ClientSession::stop_reading(const std::exception& error) {
  is_unreadable_ = true;
  decoder_ = {};
  failure_ = Error::from(error);
}

void ClientSession::on_hello(const wire::Hello& hello, Fd& ring) {
  status_.name = hello.name;
  status_.release = hello.release;
  if (!hello.status_only)
    transport_.join(std::move(ring));
  context_.on_hello(*this, hello);
}

[[gnu::hot]] void ClientSession::handle(const wire::Release& release) {
  const size_t in_window = holds_.in_window();
  using How = wire::Release::Kind;
  for (const Sequence sequence : release.sequences) {
    release.kind == How::passed_on ? holds_.pass_on(sequence) : holds_.release(sequence);
    CUDAIPC_LOG(log(), trace, "frame ", sequence,
                release.kind == How::passed_on ? " is passed on by " : " is released by ",
                quote(name()));
    if (release.kind == How::dropped)
      sender_.count_drop("it did not use the frame");
  }
  if (release.kind == How::used)
    status_.holds.add({release.sequences.size(), release.held_ns});
  status_.fence_waits.add(release.fence_waits);
  // It may take many packets to make room, and a consumer that releases them is not stalled.
  if (!release.sequences.empty()) {
    // A stage that is stuck still releases what it has passed on, which makes no room.
    status_.stalled &= in_window > 0 && holds_.in_window() == in_window;
    note_life();
  }
  context_.notifier.wake_publisher();
}

void ClientSession::handle(const wire::Waiting& /*waiting*/) {
  note_life();
}

void ClientSession::handle(const wire::LetGo& let_go) {
  holds_.let_go(let_go.pool);
  context_.notifier.wake_publisher();
}

void ClientSession::handle(const wire::Demand& demand) {
  if (is_joined())
    sender_.set_frame_interval(demand.frame_interval);
  demand_ = demand;
  update_terms();
}

void ClientSession::handle(const wire::ReadOnly& /*wish*/) {
  context_.wants_read_only = true;
  context_.slots.prefer_read_only();
}

void ClientSession::handle(const wire::Awaited& /*awaited*/) {
  context_.set_awaited();
}

void ClientSession::handle(const wire::Answer& answer) {
  sender_.hear(answer);
  if (!sender_.route().awaited_until())
    stop_awaiting_answer();
}

void ClientSession::stop_awaiting_answer() {
  sender_.stop_awaiting_answer();
  context_.notifier.wake_publisher();
  if (!is_joined())
    return;
  sender_.catch_up();
  if (is_ready_)
    notify(Kind::ready);
}

void ClientSession::handle(wire::Event& event) {
  if (context_.events_for_upstream)
    context_.events_for_upstream->push_back(std::move(event));
  else
    notify(Kind::event, {}, std::move(event));
}

void ClientSession::handle(const wire::Goodbye& goodbye) {
  if (is_joined())
    goodbye_at_ = Clock::now();
  linger(goodbye.failure.empty() ? "stopped" : goodbye.failure);
}

// ---- The service thread's part ----

bool ClientSession::publisher_will_sleep() {
  watch_.set_publisher_sleeps(true);
  return !transport_.has_input();
}

void ClientSession::publisher_has_woken() {
  watch_.set_publisher_sleeps(false);
  check_socket();
  read();
}

pollfd ClientSession::prepare_poll(bool frames_flow) {
  if (is_joined())
    sender_.catch_up();
  if (awaits_room())
    return watch_.prepare_poll(Wake::always);
  if (frames_flow && sender_.is_taking() && !sender_.route().awaited_until())
    return watch_.prepare_poll(Wake::never);
  // Releases can wait for the publisher, unless they show how a backlog or a goodbye is getting on,
  // or the producer before us waits for them.
  const bool can_wait = is_joined() && transport_.is_flushed() && !holds_.has_had_forwarded();
  return watch_.prepare_poll(can_wait ? Wake::unless_lazy : Wake::always);
}

Time ClientSession::deadline() const {
  return watch_.is_due() ? Time()
                         : std::min(deadline_, sender_.route().awaited_until().value_or(never));
}

void ClientSession::serve(bool has_events, Time now) {
  if (watch_.take_due() || has_events) {
    check_socket();
    transport_.flush();
    read();
    if (is_joined())
      sender_.catch_up();
    context_.notifier.wake_publisher();
  }
  if (phase_ == Phase::informed && (transport_.is_flushed() || now >= deadline_))
    close();
  if (now >= sender_.route().awaited_until().value_or(never))
    stop_awaiting_answer();
  if (now < deadline_)
    return;
  deadline_ = never;
  if (is_greeting())
    refuse(cat("no hello within ", seconds(hello_timeout), " s"));
  else if (is_joined())
    mark_ready();
}

void ClientSession::settle() {
  if (!failure_)
    failure_ = transport_.take_failure();
  // If this throws for lack of memory, the next call tries again.
  if (failure_ && failure_->code() == Errc::protocol)
    refuse(blamed_on("consumer", *failure_).what(), failure_->origin());
  else if (failure_)
    fail(*failure_);
  failure_.reset();
  if (watch_.is_outdated() || is_unheard())
    context_.notifier.service().set();
}

}  // namespace cudaipc
