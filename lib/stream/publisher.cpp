// SPDX-License-Identifier: LGPL-2.1-or-later
#include "stream/publisher.h"

namespace cudaipc {

[[gnu::hot]] Publisher::Outcome Publisher::publish(wire::Frame& frame, const FrameParts& parts,
                                                   const Work& work, const Lineage& lineage,
                                                   Time deadline) {
  follow(lineage);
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
    context_ = lineage.context;
  }
  const auto [seen, is_new] = gaps_seen_.try_emplace(lineage.feed, 0);
  // A stage that opens a new consumer in place of the last has restarted its stream.
  if (lineage.gaps > seen->second || (is_new && feed_ && feed_->is_closed))
    ++gaps_;
  seen->second = std::max(seen->second, lineage.gaps);
  feed_ = lineage.feed;
  if (is_new)
    std::erase_if(gaps_seen_, [](const auto& known) { return known.first.expired(); });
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
