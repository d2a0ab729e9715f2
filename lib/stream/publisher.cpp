// SPDX-License-Identifier: LGPL-2.1-or-later
#include "stream/publisher.h"

namespace cudaipc {

// Tells the link of the stage's progress, from whichever thread makes it.
class Publisher::Herald final : public Progress::Follower {
 public:
  explicit Herald(Producer& link) : link_(&link) {}

  void note_passed(const wire::FrameOrigin& origin) noexcept override try {
    const std::lock_guard lock(mutex_);
    if (link_)
      link_->pass(origin);
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch)
    // The next frame says as much.
  }

  void stop() {
    const std::lock_guard lock(mutex_);
    link_ = nullptr;
  }

 private:
  std::mutex mutex_;  // Guards what follows. It is taken before the producer's.
  Producer* link_;
};

Publisher::Publisher(Producer& link)
    : link_(link),
      herald_(std::make_shared<Herald>(link)),
      maker_(static_cast<uint32_t>(random_id()) | 1U) {}

Publisher::~Publisher() {
  herald_->stop();
}

[[gnu::hot]] Publisher::Outcome Publisher::publish(wire::Frame& frame, FrameParts& parts,
                                                   const Work& work, const Lineage& lineage,
                                                   const Reframing& reframing, Time deadline) {
  follow(lineage);
  if (const Frame* received = parts.forwarded(); received && !may_forward(*received))
    parts.upstream.reset();
  // A pipeline has its own account of how late its own frames are.
  if (!std::exchange(is_repeat_, true) && (lineage || !pipeline_latency_))
    measure(frame, lineage);
  if (const Outcome outcome = send_latency(deadline); outcome != Outcome::done)
    return outcome;

  inherit(frame, lineage, reframing);
  for (wire::Region& region : frame.regions)
    region.maker = region.maker != 0 ? region.maker : maker_;
  frame.earlier_gaps = gaps_;
  frame.buffer_flags |= gaps_ != gaps_published_ ? wire::buffer_flag::discont : 0;
  const Outcome outcome = link_.publish(frame, parts, work, deadline);
  is_repeat_ = outcome != Outcome::done;
  if (outcome != Outcome::done)
    return outcome;
  gaps_published_ = gaps_;
  if (lineage.ticket)
    feed_->progress->note_published(herald_, lineage.frames, lineage.origin);
  return outcome;
}

[[gnu::hot]] bool Publisher::may_forward(const Frame& received) {
  bool may = follow_readers(received.terms);
  for (const Frame& guest : received.guests())
    may &= link_.follow_readers(guest.terms->readers);
  if (!may || !link_.wants_read_only())
    return may;
  received.upstream()->ask_for_read_only();
  for (const Frame& guest : received.guests())
    guest.upstream()->ask_for_read_only();
  return true;
}

[[gnu::hot]] void Publisher::inherit(wire::Frame& frame, const Lineage& lineage,
                                     const Reframing& reframing) {
  frame.origin = lineage.origin;
  frame.origin_time = lineage.origin_time;
  frame.passed = lineage.ticket
                     ? feed_->progress->passed_with(herald_, lineage.frames, lineage.origin)
                     : lineage.passed;

  using wire::Affine;
  const auto& [input, to_input] = reframing;
  if (input && !lineage.view.is_known())
    frame.view = to_input.then(Affine::onto(input).inverse());
  else if (input && lineage.size && input != lineage.size)
    frame.view = to_input.then(Affine::onto(input).inverse())
                     .then(Affine::onto(lineage.size))
                     .then(lineage.view);
  else
    frame.view = to_input.then(lineage.view);
}

void Publisher::pass_over(const Lineage& lineage) {
  follow(lineage);
  link_.pass_over();
}

[[gnu::hot]] void Publisher::follow(const Lineage& lineage) {
  if (!lineage)
    return;
  if (context_ != lineage.context) {
    link_.note_upstream(lineage.context->upstream);
    follow_readers(lineage.context->terms);
    if (lineage.context->terms->is_awaited)
      link_.set_awaited();
    context_ = lineage.context;
  }
  if (link_.is_awaited() && !context_->terms->is_awaited) {
    if (const std::shared_ptr<const Upstream> upstream = context_->upstream.lock())
      upstream->reply(wire::Awaited{});
  }
  const auto [entry, is_new] = followed_.try_emplace(lineage.feed);
  Followed& seen = entry->second;
  if (is_new)
    lineage.feed->progress->follow(herald_);
  // A stage that opens a new consumer in place of the last has restarted its stream.
  if (lineage.gaps > seen.gaps || (is_new && feed_ && feed_->is_closed))
    ++gaps_;
  seen.gaps = std::max(seen.gaps, lineage.gaps);
  feed_ = lineage.feed;

  if (std::exchange(seen.is_live, context_->terms->is_live) != context_->terms->is_live)
    update_liveness();
}

void Publisher::follow(const Sources& sources) {
  has_camera_ = sources.has_camera;
  for (const auto& terms : sources.links)
    follow_readers(terms);
  if (feed_)
    return update_liveness();
  link_.set_live(has_camera_ || std::ranges::any_of(sources.links, [](const auto& terms) {
                   return terms->is_live;
                 }));
}

// One camera among files must not be held up.
void Publisher::update_liveness() {
  std::erase_if(followed_, [](const auto& known) { return known.first.expired(); });
  link_.set_live(has_camera_ || std::ranges::any_of(followed_, [](const auto& known) {
                   return known.second.is_live == true;
                 }));
}

// Returns whether frames with these terms may be forwarded, which opens their whole pool.
[[gnu::hot]] bool Publisher::follow_readers(const std::shared_ptr<const wire::Terms>& terms) {
  if (terms != terms_) {
    may_forward_ = link_.follow_readers(terms->readers);
    terms_ = terms;
  }
  return may_forward_;
}

[[gnu::hot]] void Publisher::measure(const wire::Frame& frame, const Lineage& lineage) {
  const LatencyEvent before = lineage ? lineage.context->latency : LatencyEvent();
  if (!before.paced || !wire::is_sane(frame.clock_time))
    return;
  const int64_t now = monotonic_ns();
  // A live source has taken the latency before it into its pipeline's, less what it has made up
  // for.
  const bool is_known = pipeline_latency_ && pipeline_latency_->paced;
  meter_.note_frame(is_known ? pipeline_latency_->latency : before.latency, now - frame.clock_time,
                    lineage ? now - lineage.arrived : 0, now);
}

[[gnu::hot]] Publisher::Outcome Publisher::send_latency(Time deadline) {
  const LatencyEvent before =
      context_ ? context_->latency : LatencyEvent{.paced = !pipeline_latency_};
  const LatencyEvent own = pipeline_latency_.value_or(LatencyEvent{.paced = false});
  const LatencyEvent latency{std::max(own.latency, before.paced ? meter_.latency() : 0),
                             own.paced || before.paced};
  const Outcome outcome =
      latency == latency_sent_ ? Outcome::done : link_.send_event(event_of(latency), deadline);
  if (outcome == Outcome::done)
    latency_sent_ = latency;
  return outcome;
}

}  // namespace cudaipc
