// SPDX-License-Identifier: LGPL-2.1-or-later
#include "stream/publisher.h"

namespace cudaipc {

[[gnu::hot]] Publisher::Outcome Publisher::publish(wire::Frame& frame, FrameParts& parts,
                                                   const Work& work, const Lineage& lineage,
                                                   Time deadline) {
  follow(lineage);
  if (const Frame* received = parts.forwarded(); received && !follow_readers(received->terms))
    parts.upstream.reset();
  else if (received && link_.wants_read_only())
    received->upstream()->ask_for_read_only();
  // A pipeline has its own account of how late its own frames are.
  if (!std::exchange(is_repeat_, true) && (lineage || !pipeline_latency_))
    measure(frame, lineage);
  if (const Outcome outcome = send_latency(deadline); outcome != Outcome::done)
    return outcome;

  frame.origin = lineage.origin;
  frame.earlier_gaps = gaps_;
  frame.buffer_flags |= gaps_ != gaps_published_ ? wire::buffer_flag::discont : 0;
  const Outcome outcome = link_.publish(frame, parts, work, deadline);
  is_repeat_ = outcome != Outcome::done;
  if (outcome == Outcome::done)
    gaps_published_ = gaps_;
  return outcome;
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
    context_ = lineage.context;
  }
  const auto [entry, is_new] = followed_.try_emplace(lineage.feed);
  Followed& seen = entry->second;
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
