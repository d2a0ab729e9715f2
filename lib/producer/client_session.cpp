// SPDX-License-Identifier: LGPL-2.1-or-later
#include "producer/client_session.h"

namespace cudaipc {
namespace {

using namespace std::chrono_literals;
using Kind = ProducerNotice::Kind;

constexpr Duration hello_timeout = 5s;
constexpr Duration paused_joiner_grace = 1s;
// Half of the default stall timeout of the producer that a forwarding stage keeps waiting.
constexpr Duration longest_forward_wait = 2500ms;
// So that a consumer which floods its socket cannot keep the producer's mutex.
constexpr int max_batches_per_read = 8;

}  // namespace

ClientSession::ClientSession(SessionContext& context, ConsumerId id, uid_t uid, Transport transport)
    : context_(context),
      transport_(std::move(transport)),
      status_{.id = id, .uid = uid},
      deadline_(Clock::now() + hello_timeout) {}

std::optional<Time> ClientSession::lingering_since() const {
  return phase_ == Phase::lingering && holds_.count() > 0 ? goodbye_at_ : std::nullopt;
}

wire::ConsumerStatus ClientSession::status() const {
  wire::ConsumerStatus status = status_;
  if (is_joined()) {
    status.window = holds_.window(stream());
    status.held = static_cast<uint32_t>(holds_.count());
    if (const std::optional<Time> since = holds_.since())
      status.oldest_hold_ns = static_cast<uint64_t>(Duration(Clock::now() - *since).count());
    if (stream() && stream()->location.backend == Backend::cuda)
      status.route = route_.route();
  }
  return status;
}

void ClientSession::notify(Kind kind, std::string text, wire::Event event) {
  context_.notifier.notify({kind, status_, std::move(text), std::move(event)});
}

// ---- Joining and leaving ----

void ClientSession::join(const wire::Hello& hello, const StreamState& state, Sequence last,
                         const Location& location) {
  const bool has_kept_frame = state.last_frame != nullptr;
  transport_.greet(wire::Welcome{.last_sequence = has_kept_frame ? last - 1 : last,
                                 .monotonic_epoch = monotonic_epoch_ns(),
                                 .consumer = id()});
  holds_.open(hello.window);
  phase_ = Phase::joined;
  status_.lossless = hello.lossless;
  set_taking(hello.taking || hello.lossless);
  deadline_ = Clock::now() + paused_joiner_grace;
  state_.start(state);
  is_owed_last_frame_ = has_kept_frame;
  thinner_ = FrameThinner(hello.frame_interval);
  route_ = RouteChoice(hello);
  open_download_gate(download_gate_);
  holds_.give_lease();
  ask_about(location);
  catch_up();
  CUDAIPC_LOG(log(), info, "consumer ", quote(name()), " has joined: uid ", status_.uid,
              hello.lossless ? ", lossless" : ", lossy");
  notify(Kind::joined);
  send_last_frame();
  if (is_taking_)
    mark_ready();
}

void ClientSession::inform(const wire::Status& status) {
  transport_.send(status);
  phase_ = Phase::informed;
}

void ClientSession::set_taking(bool taking) {
  if (std::exchange(is_taking_, taking) != taking)
    taking ? ++context_.takers : --context_.takers;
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

void ClientSession::dismiss_without_backlog(const Error& failure) {
  transport_.send_last(wire::Goodbye{failure.what()});
  linger(failure.what());
}

void ClientSession::say_goodbye(Sequence last) {
  if (is_joined()) {
    forget_debt();
    send_left_out();
    send_unsent_end();
    if (!was_told_end_)
      transport_.send(wire::End{last, true});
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
  phase_ = phase;
  set_taking(false);
  route_.stop_waiting();
  awaited_download_ = 0;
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

// ---- Sending ----

// Sends as much of the stream state as it lacks and has room for. True if it has all of it.
[[gnu::hot]] bool ClientSession::catch_up() {
  if (!state_.is_behind())
    return true;
  state_.catch_up();
  if (state_.is_behind())
    return false;
  send_unsent_end();
  return true;
}

void ClientSession::send_stream() {
  if (!is_joined())
    return;
  forget_debt();
  state_.send(*stream());
  catch_up();
}

void ClientSession::send_event(const wire::Event& event) {
  if (!is_joined() || !(is_taking_ || event.sticky))
    return;
  if (event.sticky) {
    state_.send(event);
    catch_up();
  } else if (lack_of_room(Need::of(event))) {
    count_drop("its backlog has no room for the event");
  } else {
    transport_.send(event);
  }
}

void ClientSession::send_end(Sequence last) {
  if (is_joined() && !std::exchange(was_told_end_, true)) {
    unsent_end_ = last;
    if (catch_up())
      send_unsent_end();
  }
}

void ClientSession::send_unsent_end() {
  if (!unsent_end_ || is_owed_last_frame_)
    return;
  send_left_out();
  transport_.send(wire::End{*std::exchange(unsent_end_, std::nullopt)});
}

void ClientSession::open(Gate gate) {
  transport_.open(gate);
  if (is_joined())
    catch_up();
}

// Only frames on a GPU have work to wait for, so a session needs one kind of gate or the other.
void ClientSession::open_gate(Gate gate) {
  if (!route_.downloads())
    open(gate);
}

void ClientSession::open_download_gate(Gate gate) {
  download_gate_ = gate;
  if (route_.downloads())
    open(gate);
}

[[gnu::hot]] void ClientSession::ask_about(const Location& location) {
  if (!is_joined() || location.backend != Backend::cuda || !route_.ask(location))
    return;
  transport_.send(wire::Question{location});
  context_.notifier.service().set();
}

void ClientSession::stop_awaiting_answer() {
  route_.stop_waiting();
  context_.notifier.wake_publisher();
  if (!is_joined())
    return;
  send_last_frame();
  if (is_ready_)
    notify(Kind::ready);
}

[[gnu::hot]] const char* ClientSession::lack_of_room(const Need& need) {
  if (!is_joined())
    return "it has left";
  if (!catch_up() || !transport_.has_room(need.bytes))
    return "its backlog is full";
  return need.frame ? holds_.lack_of_room(need, stream()) : nullptr;
}

const char* ClientSession::lack_of_room_after_reading(const Need& need) {
  if (!lack_of_room(need))
    return nullptr;
  read();
  return lack_of_room(need);
}

[[gnu::hot]] Need ClientSession::need_for(const Outgoing& frame) const {
  if (takes_download(frame))
    return {Need::of(frame.any()).bytes, &frame.any(), false, true};
  return frame.own && !holds_.takes_forwarded(frame)
             ? Need::of(*frame.own, frame.is_last_slot)
             : Need::of(*frame.forwarded, frame.is_last_slot);
}

bool ClientSession::needs_copy(const Outgoing& frame) {
  return is_taking_ && !takes_download(frame) && thinner_.wants(frame.any(), frame.time) &&
         !holds_.takes_forwarded(frame) && !lack_of_room(need_for(frame));
}

[[gnu::hot]] const char* ClientSession::objection_to(const Need& need) {
  if (!is_taking_)
    return "it is paused";
  if (need.is_last_slot && !is_waited_for())
    return "memory is short";
  return lack_of_room_after_reading(need);
}

[[gnu::hot]] void ClientSession::offer(const Outgoing& frame,
                                       std::array<EncodedFrame, 2>& encodings, Gate gate,
                                       bool is_kept) {
  forget_debt();
  if (!thinner_.pass(frame.any(), frame.time))
    return;
  is_owed_last_frame_ = is_kept && !is_taking_;
  if (is_owed_last_frame_)
    return;
  const Need need = need_for(frame);
  const bool is_forwarded = holds_.takes_forwarded(frame);
  if (const char* objection = objection_to(need))
    count_drop(objection);
  else if (takes_download(frame))
    awaited_download_ = frame.any().sequence;
  else if (!is_forwarded && !frame.own)
    count_drop("it needs a copy, and had no room for one or there was no memory");
  else
    send_frame(*need.frame, is_forwarded ? frame.origin : nullptr, encodings.at(is_forwarded),
               route_.downloads() ? 0 : gate);
}

void ClientSession::offer_download(const wire::Frame& frame, bool is_last_slot,
                                   EncodedFrame& encoded, Gate gate) {
  if (!is_joined() || awaited_download_ != frame.sequence)
    return;
  awaited_download_ = 0;
  if (const char* objection = objection_to(Need::of(frame, is_last_slot))) {
    count_drop(objection);
  } else {
    status_.route = route_.route();
    send_frame(frame, nullptr, encoded, gate);
  }
  settle_debt();
}

void ClientSession::drop_download(Sequence sequence) {
  if (awaited_download_ != sequence)
    return;
  awaited_download_ = 0;
  count_drop("the frame could not be downloaded");
  settle_debt();
}

[[gnu::hot]] void ClientSession::send_frame(const wire::Frame& frame, const ForeignFrame* origin,
                                            EncodedFrame& encoded, Gate gate) {
  const wire::ByteView body = encoded.of(frame);
  holds_.add(frame, origin);
  send_left_out();
  transport_.send({wire::Frame::type}, body, nullptr, gate);
  was_told_end_ = false;
  ++status_.frames;
  CUDAIPC_LOG(log(), trace, "frame ", frame.sequence, " goes to ", quote(name()),
              transport_.is_flushed() ? ""
              : transport_.is_gated() ? ", once its GPU work is complete"
                                      : ", behind its backlog");
}

[[gnu::hot]] void ClientSession::send_left_out() {
  if (const wire::LeftOut left_out = thinner_.take_left_out(); left_out.frames > 0)
    transport_.send(left_out);
}

void ClientSession::send_last_frame() {
  if (!is_taking_ || !is_owed_last_frame_ || answers_by())
    return;
  const LastFrame* last = state_.state().last_frame.get();
  if (!last || lack_of_room(Need::of(last->frame)))
    return forget_debt();
  if (last->gpu && route_.downloads()) {
    awaited_download_ = last->frame.sequence;
    return context_.notifier.service().set();
  }
  EncodedFrame encoded;
  send_frame(last->as_of_now(), last->origin ? &*last->origin : nullptr, encoded,
             route_.downloads() ? 0 : last->gate);
  settle_debt();
}

// An end that has waited for the kept frame follows it now.
void ClientSession::settle_debt() {
  if (!std::exchange(is_owed_last_frame_, false))
    return;
  context_.notifier.wake_publisher();
  was_told_end_ = unsent_end_.has_value();
  send_unsent_end();
}

[[gnu::hot]] void ClientSession::forget_debt() {
  if (!is_owed_last_frame_)
    return;
  awaited_download_ = 0;
  count_drop("it was paused, or had no room, while the frame was kept", true);
  settle_debt();
}

void ClientSession::forget_debt_if_paused() {
  if (!is_taking_)
    forget_debt();
}

void ClientSession::count_drop(const char* why, bool was_early) {
  // The turns of a max-rate begin with the first frame that the consumer takes.
  if ((was_early || !is_taking_) && status_.frames == 0 && thinner_.leave_out())
    return;
  ++status_.skipped;
  ++context_.skipped;
  CUDAIPC_LOG(log(), debug, "dropped for ", quote(name()), ": ", why);
}

// ---- Waiting for it ----

[[gnu::hot]] std::optional<Time> ClientSession::blocks_until(const Need& need) {
  const char* lack = is_waited_for() ? lack_of_room_after_reading(need) : nullptr;
  if (!lack || !is_joined()) {
    blocking_since_.reset();
    return std::nullopt;
  }
  // It cannot release frames that our own GPU work keeps from it.
  if (transport_.is_gated()) {
    blocking_since_.reset();
    return never;
  }
  const Time now = Clock::now();
  if (!blocking_since_) {
    blocking_since_ = now;
    CUDAIPC_LOG(log(), debug, "waiting for lossless consumer ", quote(name()), ": ", lack);
  }
  const Time limit = deadline_after(context_.stall_timeout, *blocking_since_);
  if (now < limit)
    return limit;
  stall();
  return std::nullopt;
}

[[gnu::hot]] std::optional<Time> ClientSession::blocks_until(const Outgoing& frame) {
  if (!is_waited_for() || !thinner_.wants(frame.any(), frame.time))
    return std::nullopt;
  const std::optional<Time> limit =
      frame.origin && !takes_download(frame) ? awaits_forwarded_release(frame) : std::nullopt;
  return limit ? limit : blocks_until(need_for(frame));
}

// A lossless consumer that is only behind is waited for, so that it needs no copies. One that keeps
// its frames until it has more would never release one.
std::optional<Time> ClientSession::awaits_forwarded_release(const Outgoing& frame) {
  if (!holds_.is_behind_with(frame))
    return std::nullopt;
  const Time now = Clock::now();
  blocking_since_ = blocking_since_.value_or(now);
  // It cannot say what the consumers behind it keep.
  const Duration timeout = context_.stall_timeout;
  const Time limit =
      *blocking_since_ + (timeout > Duration::zero() ? std::min(timeout / 2, longest_forward_wait)
                                                     : longest_forward_wait);
  if (now < limit)
    return limit;
  CUDAIPC_LOG(log(), info, quote(name()), " keeps its forwarded frames, and gets copies of more");
  holds_.note_keeping(UINT64_MAX);
  return std::nullopt;
}

void ClientSession::stall() {
  status_.stalled = true;
  blocking_since_.reset();
  // A consumer that reads nothing would otherwise have its backlog grow with every stall.
  if (transport_.has_room(0))
    transport_.send(wire::Stalled{static_cast<uint64_t>(context_.stall_timeout.count())});
  context_.notifier.warn(cat("lossless consumer ", quote(name()), " has blocked the producer for ",
                             seconds(context_.stall_timeout),
                             " s and is skipped until it releases a frame; ",
                             "speed it up, or raise stall-timeout"));
}

Time ClientSession::drains_until(Time start) const {
  return deadline_after(context_.stall_timeout, std::max(start, last_release_));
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
    input = is_unreadable_ ? transport_.skip_input(context_.inbox)
                           : transport_.receive(context_.inbox, decoder_, dispatch);
  }
  if (input == Transport::Input::closed)
    close("lost");
  else if (input == Transport::Input::more)
    context_.notifier.service().set();  // The service thread ends its nap, and reads the rest.
} catch (const Error& error) {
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
  for (const Sequence sequence : release.sequences) {
    holds_.release(sequence);
    CUDAIPC_LOG(log(), trace, "frame ", sequence, " is released by ", quote(name()));
    if (release.dropped)
      count_drop("it did not use the frame");
  }
  if (!release.dropped)
    status_.holds.add({release.sequences.size(), release.held_ns});
  status_.fence_waits.add(release.fence_waits);
  // It may take many packets to make room, and a consumer that releases them is not stalled.
  if (status_.lossless && !release.sequences.empty()) {
    status_.stalled = false;
    blocking_since_.reset();
    ++context_.lossless_releases;
    if (!transport_.is_flushed())
      last_release_ = Clock::now();
  }
  context_.notifier.wake_publisher();
}

void ClientSession::handle(const wire::LetGo& let_go) {
  holds_.let_go(let_go.pool);
  context_.notifier.wake_publisher();
}

void ClientSession::handle(const wire::Demand& demand) {
  if (!is_joined())
    return;
  set_taking(demand.taking || status_.lossless);
  send_last_frame();
  if (is_taking_)
    mark_ready();
  else
    context_.notifier.service().set();  // The publisher will not be reading its next demand.
}

void ClientSession::handle(const wire::Keeping& keeping) {
  holds_.note_keeping(keeping.frames);
  context_.notifier.wake_publisher();
}

void ClientSession::handle(const wire::Answer& answer) {
  const bool had_downloads = route_.downloads();
  route_.hear(answer);
  CUDAIPC_LOG(log(), info, "the route to consumer ", quote(name()), " is ",
              name_of(route_.route()));
  if (route_.downloads() && !had_downloads) {
    // It will drop the frames that it has been sent in place, so they need wait for no GPU work.
    transport_.remove_gates();
    open(download_gate_);
  }
  if (!answers_by())
    stop_awaiting_answer();
}

void ClientSession::handle(wire::Event& event) {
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
  if (frames_flow && is_taking() && !answers_by())
    return watch_.prepare_poll(Wake::never);
  // Releases can wait for the publisher, unless they show how a backlog or a goodbye is getting on,
  // or the producer before us waits for them.
  const bool can_wait = is_joined() && transport_.is_flushed() && !holds_.has_had_forwarded();
  return watch_.prepare_poll(can_wait ? Wake::unless_lazy : Wake::always);
}

void ClientSession::serve(bool has_events, Time now) {
  if (watch_.take_due() || has_events) {
    check_socket();
    transport_.flush();
    read();
    if (is_joined())
      catch_up();
    context_.notifier.wake_publisher();
  }
  if (phase_ == Phase::informed && (transport_.is_flushed() || now >= deadline_))
    close();
  if (now >= answers_by().value_or(never))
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
  if (watch_.is_outdated())
    context_.notifier.service().set();
}

}  // namespace cudaipc
