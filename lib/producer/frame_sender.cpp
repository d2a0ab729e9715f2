// SPDX-License-Identifier: LGPL-2.1-or-later
#include "producer/frame_sender.h"

namespace cudaipc {

void FrameSender::start(const wire::Hello& hello, const StreamState& state, Sequence last,
                        std::optional<Replay> replay) {
  replay_ = std::move(replay);
  if (replay_ && hello.frame_interval > 0)
    replay_->grid.emplace(hello.frame_interval);
  state_.start(replay_ ? *replay_->state : state);
  next_ = last + 1;
  set_frame_interval(hello.frame_interval);
  route_ = RouteChoice(hello);
  wants_results_only_ = hello.wants_results_only;
  context_.readers_of_results += wants_results_only_ ? 1 : 0;
  set_taking(hello.taking);
  open_download_gate(download_gate_);
}

void FrameSender::stop() {
  if (std::exchange(is_taking_, false))
    --context_.takers;
  if (std::exchange(wants_results_only_, false))
    --context_.readers_of_results;
  route_.stop_waiting();
  awaits_download_ = false;
}

void FrameSender::set_taking(bool taking) {
  taking |= consumer_.lossless;
  if (std::exchange(is_taking_, taking) != taking)
    taking ? ++context_.takers : --context_.takers;
}

// ---- Plans ----

[[gnu::hot]] Obstacle FrameSender::lack_of_room(const Need& need) const {
  if (state_.is_behind() || !transport_.has_room(need.bytes))
    return Obstacle::backlog_is_full;
  // The end cannot wait for a lossy consumer, and it is still to end on the newest frame.
  const size_t overdraft = due_end_ && is_behind() && !consumer_.lossless ? 1 : 0;
  return need.frame ? holds_.lack_of_room(need, stream(), overdraft) : Obstacle::none;
}

[[gnu::hot]] Situation FrameSender::situation_for(const Outgoing& frame) const {
  Need need = Need::of(*frame.frame);
  need.is_unplaced = route_.downloads() &&
                     (wants_results_only_ ? frame.tensors.any_on_gpu : frame.gpu.has_value());
  need.is_last_slot = frame.frame->is_last_slot && !wants_results_only_;
  return {.is_taking = is_taking_,
          .is_lossless = consumer_.lossless,
          .is_stalled = consumer_.stalled,
          .lack_of_room = lack_of_room(need),
          .needs_download = need.is_unplaced,
          .is_last_slot = need.is_last_slot};
}

[[gnu::hot]] Plan FrameSender::plan(const Outgoing& frame, bool is_kept_for_joiners) const {
  Situation situation = situation_for(frame);
  situation.is_picked = !grid_ || grid_->picks(*frame.frame, frame.time);
  situation.is_kept_for_joiners = is_kept_for_joiners;
  if (replay_) {
    const bool is_far =
        !context_.terms.is_live &&
        (frame.frame->is_last_slot || replay_->history->is_far_behind(replay_->entry));
    situation.place = is_far ? Situation::Place::far_behind_a_file : Situation::Place::past;
  }
  return plan_for(situation);
}

[[gnu::hot]] void FrameSender::follow(Plan plan, const Outgoing& frame, EncodedFrame& encoded,
                                      Gate gate) {
  const wire::Frame& description = *frame.frame;
  assert(plan.action != Action::wait);
  due_end_.reset();
  was_told_end_ = false;
  if (plan.action == Action::replay)
    return;
  // Only a lack of memory for the publisher leaves a download undone.
  if (awaits_download_)
    drop_download(next_);
  next_ = description.sequence;
  deferred_for_ = plan.obstacle;
  switch (plan.action) {
    case Action::send:
      return send(frame, encoded, route_.downloads() ? 0 : gate);
    case Action::download:
      awaits_download_ = true;
      return;
    case Action::defer:
    case Action::replay:
      return;
    case Action::thin_out:
      return leave_out(description);
    case Action::drop:
    case Action::wait:
      return skip(next_, describe(plan.obstacle), false);
  }
}

[[gnu::hot]] void FrameSender::send(const Outgoing& outgoing, EncodedFrame& encoded, Gate gate) {
  const wire::Frame& frame =
      wants_results_only_ ? encoded.results_of(*outgoing.frame) : *outgoing.frame;
  const wire::ByteView body = encoded.of(frame);
  holds_.add(frame,
             wants_results_only_ && !outgoing.tensors.any_foreign ? nullptr : outgoing.upstream);
  passed_ = {frame.origin.stream, frame.passed};
  send_left_out();
  transport_.send({wire::Frame::type}, body, nullptr, gate);
  ++consumer_.frames;
  CUDAIPC_LOG(context_.notifier.log(), trace, "frame ", frame.sequence, " goes to ",
              quote(consumer_.name),
              transport_.is_flushed() ? ""
              : transport_.is_gated() ? ", once its GPU work is complete"
                                      : ", behind its backlog");
  move_past(frame.sequence);
}

void FrameSender::leave_out(const wire::Frame& frame) {
  ++left_out_.frames;
  left_out_.is_a_gap |= frame.dependent || (frame.buffer_flags & wire::buffer_flag::header);
  move_past(frame.sequence);
}

void FrameSender::skip(Sequence sequence, const char* why, bool was_early) {
  count_drop(why, was_early);
  move_past(sequence);
}

[[gnu::hot]] void FrameSender::move_past(Sequence sequence) {
  next_ = sequence + 1;
  awaits_download_ = false;
  send_due_end();
}

void FrameSender::count_drop(const char* why, bool was_early) {
  // A max-rate consumer misses nothing before it first takes frames.
  if (grid_ && (was_early || !is_taking_) && consumer_.frames == 0) {
    left_out_ = {left_out_.frames + 1, true};
    return;
  }
  ++consumer_.skipped;
  ++context_.skipped;
  CUDAIPC_LOG(context_.notifier.log(), debug, "dropped for ", quote(consumer_.name), ": ", why);
}

[[gnu::hot]] void FrameSender::send_left_out() {
  if (left_out_.frames > 0)
    transport_.send(std::exchange(left_out_, {}));
}

// ---- The past ----

void FrameSender::send_the_past() {
  History& history = *replay_->history;
  if (!is_taking_ || route_.awaited_until())
    return;
  for (; send_entry(*replay_, history.entry(replay_->entry)); ++replay_->entry) {
    if (replay_->entry == history.end()) {
      // With less room, a lossy consumer could lose the next frames while it works through these.
      if (consumer_.lossless || due_end_ || 2 * holds_.in_window() <= holds_.window(stream()))
        leave_the_past(next_ - 1);
      return;
    }
    replay_->events_sent = 0;
  }
}

// Returns whether all of it has gone.
bool FrameSender::send_entry(Replay& replay, const History::Entry& entry) {
  const auto move_to = [&](const std::shared_ptr<const StreamState>& state) {
    state_.move_to(*state);
    replay.state = state;
  };
  for (; replay.events_sent < entry.events.size(); ++replay.events_sent) {
    const auto& [state, event] = entry.events[replay.events_sent];
    move_to(state);
    if (lack_of_room(Need::of(event)) != Obstacle::none)
      return false;
    transport_.send(event);
  }
  move_to(entry.state);
  const KeptFrame* kept = entry.frame.get();
  if (!kept)
    return !state_.is_behind();
  const wire::Frame& frame = kept->frame;
  if (frame.sequence >= next_ && !awaits_download_) {
    next_ = frame.sequence;
    deferred_for_ = replay.is_made_current ? Obstacle::paused : Obstacle::window_is_full;
    replay.grid && !replay.grid->picks(frame, kept->time) ? leave_out(frame) : send_kept(*kept);
  }
  if (frame.sequence >= next_)
    return false;
  if (replay.grid)
    replay.grid->pass(frame, kept->time);
  return true;
}

void FrameSender::count_missed(Sequence last) {
  const uint64_t missed = last + 1 - next_;
  consumer_.skipped += missed;
  context_.skipped += missed;
  CUDAIPC_LOG(context_.notifier.log(), debug, quote(consumer_.name), " goes on after frame ", last,
              ", and misses ", missed, " frames of the past");
}

void FrameSender::skip_to(History::Index entry) {
  const Sequence last = replay_->history->entry(entry).frame->frame.sequence - 1;
  count_missed(last);
  replay_->entry = entry;
  replay_->events_sent = 0;
  move_past(last);
}

void FrameSender::leave_the_past(Sequence last) {
  count_missed(last);
  state_.move_to(replay_->history->present());
  replay_.reset();
  transport_.send(wire::CaughtUp{});
  context_.notifier.wake_publisher();
  move_past(last);
}

// ---- The state, the newest frame and the end ----

[[gnu::hot]] bool FrameSender::is_behind() const {
  const KeptFrame* kept = state_.state().newest.get();
  return kept && kept->frame.sequence >= next_;
}

[[gnu::hot]] void FrameSender::catch_up_state() {
  state_.catch_up();
  if (replay_)
    send_the_past();
  send_due_end();
}

void FrameSender::catch_up() {
  catch_up_state();
  if (is_behind() && !awaits_download_ && !route_.awaited_until())
    send_kept(*state_.state().newest);
  send_passed();
}

[[gnu::hot]] void FrameSender::send_passed() {
  if (!context_.terms.is_awaited || passed_ == context_.passed || is_behind() || awaits_download_ ||
      replay_ || !transport_.has_room(Need::fixed_bytes))
    return;
  passed_ = context_.passed;
  transport_.send(wire::Passed{passed_});
}

// If nothing is in the way.
void FrameSender::send_kept(const KeptFrame& kept) {
  wire::Frame frame = kept.frame;
  const Outgoing outgoing = kept.outgoing_as(frame);
  const Action action = plan_for(situation_for(outgoing)).action;
  if (action == Action::download) {
    awaits_download_ = true;
    context_.notifier.service().set();
  } else if (action == Action::send) {
    if (starts_from_the_past())
      kept.make_current(frame);
    EncodedFrame encoded;
    send(outgoing, encoded, route_.downloads() ? 0 : kept.gate);
  }
}

[[gnu::hot]] void FrameSender::give_up_newest() {
  // The publisher has its own reference to a frame that it is about to download.
  if (!is_behind() || deferred_for_ == Obstacle::none)
    return;
  if (awaits_download_)
    context_.notifier.wake_publisher();
  skip(next_, describe(deferred_for_), starts_from_the_past());
}

void FrameSender::send_stream() {
  if (!replay_)
    state_.send(*stream());
  catch_up_state();
}

void FrameSender::send_event(const wire::Event& event) {
  const bool is_in_the_past = replay_.has_value();
  catch_up_state();
  if (is_in_the_past)
    return;
  if (event.sticky)
    state_.send(event);
  else if (is_taking_ && lack_of_room(Need::of(event)) != Obstacle::none)
    count_drop("its backlog has no room for the event");
  else if (is_taking_)
    transport_.send(event);
}

void FrameSender::send_end(Sequence last, bool stopping) {
  if (!std::exchange(was_told_end_, true))
    due_end_ = {last, stopping};
  catch_up();
  if (stopping && replay_)
    leave_the_past(last);
  // One that has not started yet gets the kept frame when it does. Others will find no room soon.
  const bool may_get_it = starts_from_the_past() && consumer_.frames == 0;
  if (stopping || !(may_get_it || awaits_download_))
    give_up_newest();
  if (stopping && due_end_) {
    send_left_out();
    transport_.send(*std::exchange(due_end_, std::nullopt));
  }
}

[[gnu::hot]] void FrameSender::send_due_end() {
  if (!due_end_ || state_.is_behind() || is_behind() || replay_)
    return;
  send_left_out();
  transport_.send(*std::exchange(due_end_, std::nullopt));
  context_.notifier.wake_publisher();
}

// ---- Downloads and gates ----

std::shared_ptr<KeptFrame> FrameSender::awaited_download() const {
  if (replay_ && awaits_download_)
    return replay_->history->entry(replay_->entry).frame;
  return awaits_download_of_newest() ? state_.state().newest : nullptr;
}

[[gnu::hot]] void FrameSender::ask_about(const Location& location) {
  if (location.backend != Backend::cuda || !route_.ask(location))
    return;
  transport_.send(wire::Question{location});
  context_.notifier.service().set();
}

void FrameSender::hear(const wire::Answer& answer) {
  const bool had_downloads = route_.downloads();
  route_.hear(answer);
  CUDAIPC_LOG(context_.notifier.log(), info, "the route to consumer ", quote(consumer_.name),
              " is ", name_of(route_.route()));
  if (route_.downloads() && !had_downloads) {
    // It will drop the frames that it has been sent in place, so they need wait for no GPU work.
    transport_.remove_gates();
    transport_.open(download_gate_);
  }
}

void FrameSender::offer_download(wire::Frame& frame, EncodedFrame& encoded, Gate gate) {
  if (!awaits_download_of(frame.sequence))
    return;
  // The download has slots of its own, for which the room may differ.
  if (const Plan plan = plan_for(situation_for({&frame})); plan.action != Action::send)
    return skip(next_, describe(plan.obstacle), false);
  consumer_.route = route_.route();
  send({&frame}, encoded, gate);
  context_.notifier.wake_publisher();
}

void FrameSender::drop_download(Sequence sequence) {
  if (!awaits_download_of(sequence))
    return;
  skip(sequence, "the frame could not be downloaded", false);
  context_.notifier.wake_publisher();
}

// Only frames on a GPU have work to wait for, so a consumer needs one kind of gate or the other.
void FrameSender::open_gate(Gate gate) {
  if (!route_.downloads())
    transport_.open(gate);
}

void FrameSender::open_download_gate(Gate gate) {
  download_gate_ = gate;
  if (route_.downloads())
    transport_.open(gate);
}

}  // namespace cudaipc
