// SPDX-License-Identifier: LGPL-2.1-or-later
#include "producer/output.h"

namespace cudaipc {
namespace {

// Calls `find` until the session has no obstacle that the publisher must wait for, or must be
// waited for indeed. Releases are read only here, when their room is needed.
template <class Find>
void add_if_blocking(Output::Blocker& blocker, const SharedSession& session,
                     void (StallClock::*note_room)(), const Find& find) {
  if (!session->is_joined())
    return;
  session->sender().catch_up_state();
  Plan plan = find();
  if (plan.obstacle != Obstacle::none && plan.obstacle != Obstacle::paused) {
    session->read();
    if (!session->is_joined())
      return;
    plan = find();
  }
  if (plan.action != Action::wait)
    return (session->stall_clock().*note_room)();
  if (const std::optional<Time> limit = session->block(plan.obstacle)) {
    blocker = {session, std::min(blocker.until, *limit),
               blocker.is_a_consumers_doing || !session->transport().is_gated()};
  } else {
    find();
  }
}

// A frame that was put off may come after what only describes the stream as a whole. After any
// other event it would be out of order, or have another time.
bool must_follow_frames(const wire::Event& event) {
  return !event.key.starts_with("tags/") && !event.key.starts_with("toc/") &&
         event.key != "latency";
}

}  // namespace

Output::Output(SessionContext& context, FenceQueue& fences, FenceQueue& download_fences,
               const Location& expected, bool keeps_last, Duration history)
    : context_(context),
      keeps_last_(keeps_last),
      stream_id_(random_id()),
      history_(state_, history, keeps_last),
      gates_(fences),
      download_gates_(download_fences),
      newest_location_(expected) {
  context_.grid_for = std::bind_front(&Output::grid_for, this);
}

std::shared_ptr<const RateGrid> Output::grid_for(uint64_t interval) {
  if (interval == 0)
    return nullptr;
  std::erase_if(grids_, [](const auto& grid) { return grid.second.expired(); });
  std::shared_ptr<RateGrid> grid = grids_[interval].lock();
  if (!grid) {
    grids_[interval] = grid = std::make_shared<RateGrid>(interval);
    if (state_.newest && state_.newest_is_for_joiners)
      grid->pass(state_.newest->frame, state_.newest->time);
  }
  return grid;
}

void Output::subscribe(SharedSession session, const wire::Hello& hello) {
  ClientSession& joiner = *subscribers_.emplace_back(Subscriber{std::move(session)}).session;
  joiner.sender().open_gate(gates_.last_opened());
  joiner.sender().open_download_gate(download_gates_.last_opened());
  Sequence last = frames_.last() - (state_.newest && state_.newest_is_for_joiners ? 1 : 0);
  std::optional<Replay> replay;
  if (const auto start = history_.start_for(Duration(hello.rewind_ns))) {
    const History::Entry& entry = history_.entry(*start);
    last = entry.frame->frame.sequence - 1;
    replay = {.history = &history_,
              .entry = *start,
              .events_sent = entry.events.size(),
              .state = entry.state,
              .is_made_current = hello.rewind_ns == 0};
  }
  joiner.join(hello, state_, last, newest_location_, history_.span(), std::move(replay));
  if (has_ended_)
    joiner.sender().send_end(frames_.last());
}

void Output::describe(wire::Status& status) const {
  status.stream = state_.stream() ? *state_.stream() : wire::Stream{};
  status.fence_waits = gates_.waits();
  status.downloads = download_gates_.waits();
  frames_.describe(status, Clock::now());
}

void Output::prune() {
  std::erase_if(subscribers_, [](const Subscriber& s) { return s.session->is_closed(); });
}

// Only one is woken. The frame could not be ready before all the bells had rung.
[[gnu::hot]] void Output::expect_frame() {
  if (!head_start_.begin(Clock::now()))
    return;
  for (const auto& [session, plan] : subscribers_) {
    if (plan.action == Action::send && session->is_joined() && !session->sender().grid() &&
        session->transport().ring_bell())
      return;
  }
}

// ---- Planning ----

[[gnu::hot]] Output::Blocker Output::ask_about(const Location& gpu) {
  newest_location_ = gpu;
  Blocker blocker;
  for (const auto& [session, plan] : subscribers_) {
    if (!session->is_joined())
      continue;
    FrameSender& sender = session->sender();
    sender.ask_about(gpu);
    if (!session->is_waited_for() || sender.replay())
      continue;
    // The kept frame must be on its way before the next one replaces it.
    const auto limit = sender.awaits_download_of_newest() ? never : sender.route().awaited_until();
    if (limit && Clock::now() < *limit)
      blocker = {session, std::min(blocker.until, *limit), true};
  }
  return blocker;
}

Output::Blocker Output::find_blocker(const wire::Event& event) {
  Blocker blocker;
  for (const Subscriber& subscriber : subscribers_) {
    ClientSession& session = *subscriber.session;
    add_if_blocking(blocker, subscriber.session, &StallClock::note_room_in_backlog, [&] {
      const Obstacle lack = session.is_waited_for() && !session.sender().replay()
                                ? session.sender().lack_of_room(Need::of(event))
                                : Obstacle::none;
      return Plan{lack == Obstacle::none ? Action::send : Action::wait, lack};
    });
  }
  return blocker;
}

[[gnu::hot]] Output::Blocker Output::plan(const Outgoing& frame) {
  // The last slot that there is memory for is needed for the next frame.
  keeps_for_joiners_ = keeps_last_ && state_.stream()->is_raw() && !frame.frame->is_last_slot;
  Blocker blocker;
  for (Subscriber& subscriber : subscribers_) {
    add_if_blocking(blocker, subscriber.session, &StallClock::stop, [&] {
      return subscriber.plan = subscriber.session->sender().plan(frame, keeps_for_joiners_);
    });
  }
  keeps_in_history_ =
      (history_.is_wanted() || has_plan(Action::replay)) && !frame.frame->is_last_slot;
  return blocker;
}

[[gnu::hot]] bool Output::has_plan(Action action, bool for_lossless) const {
  return std::ranges::any_of(subscribers_, [&](const Subscriber& subscriber) {
    const ClientSession& session = *subscriber.session;
    return subscriber.plan.action == action &&
           (for_lossless ? session.is_waited_for() : session.is_joined());
  });
}

// ---- Frames ----

[[gnu::hot]] void Output::publish(const Outgoing& frame, const std::shared_ptr<KeptFrame>& kept) {
  assert(kept || !needs_kept_frame());
  has_ended_ = false;
  forget_newest();
  // Counted first: if memory runs out halfway, the next frame must not repeat the number.
  const Time now = Clock::now();
  frames_.count(now);
  head_start_.end(now, gates_.last_opened() == gates_.newest());
  wire::Frame& description = *frame.frame;
  description.sequence = frames_.last();
  if (description.origin.stream == 0) {
    description.origin = {stream_id_, description.sequence};
    const bool goes_by_pts = !context_.terms.is_live && description.pts < INT64_MAX / 4;
    description.origin_time = goes_by_pts ? static_cast<int64_t>(description.pts) : frame.time;
    description.passed = description.sequence;
  }
  CUDAIPC_LOG(context_.notifier.log(), trace, "frame ", description.sequence,
              " is published: ", description.size, " bytes in slot ", description.slot);
  if (kept) {
    kept->frame = description;
    kept->gate = gates_.newest();
    kept->time = frame.time;
    kept->published_at = monotonic_ns();
  }
  encoded_.forget();
  for (const auto& [session, plan] : subscribers_) {
    if (session->is_joined())
      session->sender().follow(plan, frame, encoded_, gates_.newest());
  }
  if (keeps_for_joiners_ || has_plan(Action::defer))
    state_.newest = kept;
  state_.newest_is_for_joiners = keeps_for_joiners_;
  for (const auto& [interval, known] : grids_) {
    const std::shared_ptr<RateGrid> grid = known.lock();
    const auto takes_by_it = [&](const FrameSender& s) {
      return s.grid() == grid.get() && s.is_taking();
    };
    if (grid && (grid->has_begun() || has_sender(takes_by_it)))
      grid->pass(description, frame.time);
  }
  if (keeps_in_history_)
    history_.add(kept);
  if (history_.first() < history_.end())
    trim_history();
  pass({description.origin.stream, description.passed});
}

[[gnu::hot]] void Output::pass(wire::FrameOrigin origin) {
  if (origin.stream != context_.passed.stream || origin.frame > context_.passed.frame)
    context_.passed = origin;
  if (context_.terms.is_awaited)
    for_each_sender(std::mem_fn(&FrameSender::send_passed));
}

void Output::skip(const char* why, bool is_a_drop) {
  forget_newest();
  frames_.count(Clock::now());
  CUDAIPC_LOG(context_.notifier.log(), debug, "frame ", frames_.last(), " goes to nobody: ", why);
  const uint64_t before = context_.skipped;
  for_each_sender([&](FrameSender& sender) {
    if (!sender.replay())
      sender.skip(frames_.last(), why, !is_a_drop);
  });
  if (is_a_drop && context_.skipped == before)
    ++context_.skipped;
}

// ---- Kept frames ----

void Output::trim_history() {
  History::Index first = history_.first_wanted();
  if (!history_.fits_from(first))
    warn_of_short_history("it has reached its limit of 1 GiB");
  while (first < history_.end() && !history_.fits_from(first))
    first = history_.key_frame_after(first);
  for_each_sender([&](FrameSender& sender) {
    if (sender.replay())
      sender.catch_up_state();
    const Replay* replay = sender.replay();
    if (!replay)
      return;
    const History::Index newest = history_.end() - 1;
    if (sender.is_owed_the_past() || !history_.is_far_behind(replay->entry))
      first = std::min(first, replay->entry);
    else if (first == newest && replay->entry < newest)
      sender.skip_to(newest);  // It would otherwise miss this key frame, and wait for the next.
    else
      sender.leave_the_past(frames_.last());
  });
  cut_history(first);
}

void Output::cut_history(History::Index first) {
  for_each_sender([&](FrameSender& sender) {
    if (sender.replay() && sender.replay()->entry < first)
      sender.leave_the_past(frames_.last());
  });
  history_.drop_before(first, [this](std::shared_ptr<KeptFrame> frame) {
    context_.slots.ledger().discard(std::move(frame));
  });
}

void Output::warn_of_short_history(const char* why) {
  if (!std::exchange(has_warned_of_history_, true))
    context_.notifier.warn(cat("the history is shorter than was asked, since ", why));
}

bool Output::shorten_history() {
  History::Index first = history_.key_frame_after(history_.first());
  for_each_sender([&](FrameSender& sender) {
    if (sender.replay() && sender.is_owed_the_past())
      first = std::min(first, sender.replay()->entry);
  });
  if (first == history_.first())
    return false;
  warn_of_short_history("memory has run out");
  cut_history(first);
  return true;
}

void Output::forget_kept_frames() {
  cut_history(history_.end());
  forget_newest();
}

[[gnu::hot]] void Output::forget_newest() {
  if (!state_.newest)
    return;
  for_each_sender([](FrameSender& sender) { sender.give_up_newest(); });
  context_.slots.ledger().discard(std::move(state_.newest));
}

[[gnu::hot]] bool Output::has_spent_newest() const {
  return state_.newest && !state_.newest_is_for_joiners &&
         !has_sender(std::mem_fn(&FrameSender::is_behind));
}

// ---- Downloads and gates ----

void Output::send_download(wire::Frame& frame, const KeptFrame& original) {
  EncodedFrame encoded;
  for_each_sender([&](FrameSender& sender) {
    // One that has begun to wait since a download of the tensors alone gets another.
    if (frame.size == 0 && original.frame.size > 0 && !sender.wants_results_only())
      return;
    if (!sender.starts_from_the_past())
      return sender.offer_download(frame, encoded, download_gates_.newest());
    wire::Frame current = frame;
    original.make_current(current);
    EncodedFrame its_own;
    sender.offer_download(current, its_own, download_gates_.newest());
  });
  pass(context_.passed);
}

void Output::drop_download(Sequence sequence) {
  for_each_sender([&](FrameSender& sender) { sender.drop_download(sequence); });
}

void Output::fail_downloads(const Error& error) {
  for (const auto& [session, plan] : subscribers_) {
    if (session->sender().route().downloads() && !session->transport().is_flushed())
      session->dismiss_without_backlog(error);
  }
}

void Output::open_gate(Gate gate) {
  gates_.open(gate);
  CUDAIPC_LOG(context_.notifier.log(), trace, "the GPU work behind gate ", gate, " is complete");
  for (const Subscriber& subscriber : subscribers_)
    subscriber.session->sender().open_gate(gate);
  for_each_sender(std::mem_fn(&FrameSender::catch_up_state));
  context_.notifier.wake_publisher();
}

void Output::open_download_gate(Gate gate) {
  download_gates_.open(gate);
  for (const Subscriber& subscriber : subscribers_)
    subscriber.session->sender().open_download_gate(gate);
  for_each_sender(std::mem_fn(&FrameSender::catch_up_state));
  context_.notifier.wake_publisher();
}

// ---- The rest of the stream ----

void Output::set_stream(const wire::Stream& stream) {
  if (state_.stream() && *state_.stream() == stream)
    return;
  forget_newest();
  state_.set_stream(stream);
  ask_about(stream.location);
  CUDAIPC_LOG(context_.notifier.log(), info, "the stream is now ",
              quote(stream.caps.empty() ? stream.format : stream.caps), ", in ",
              name_of(stream.location.backend), " memory");
  for_each_sender(std::mem_fn(&FrameSender::send_stream));
}

void Output::send_event(const wire::Event& event) {
  if (event.sticky && !state_.keep(event))
    context_.notifier.warn("over 256 sticky events; late joiners miss the rest");
  const bool has_past =
      history_.first() < history_.end() || has_sender(std::mem_fn(&FrameSender::replay));
  if (!event.sticky && has_past && !history_.add(event)) {
    warn_of_short_history("over 64 MiB of events have come between two frames");
    for_each_sender([&](FrameSender& sender) {
      if (sender.replay())
        sender.leave_the_past(frames_.last());
    });
    cut_history(history_.end());
    history_.drop_open_events();
  }
  for_each_sender([&](FrameSender& sender) {
    if (must_follow_frames(event) && !sender.starts_from_the_past())
      sender.give_up_newest();
    sender.send_event(event);
  });
}

void Output::end() {
  has_ended_ = true;
  for_each_sender([&](FrameSender& sender) {
    if (!sender.is_taking())
      sender.give_up_newest();
    sender.send_end(frames_.last());
  });
}

}  // namespace cudaipc
