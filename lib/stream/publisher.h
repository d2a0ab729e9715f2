// SPDX-License-Identifier: LGPL-2.1-or-later
// Publishes frames for the elements, C and Python alike. A frame with a lineage keeps its origin
// and the gaps before it, and the stage's delay is added to the latency that it came with.
#pragma once

#include <map>

#include "producer/producer.h"
#include "stream/feed.h"
#include "stream/frame_parts.h"
#include "stream/latency_meter.h"

namespace cudaipc {

struct Sources {
  bool has_camera = false;  // A live one that is no consumer.
  std::vector<std::shared_ptr<const wire::Terms>> links;
};

// For one thread at a time.
class Publisher {
 public:
  using Outcome = Producer::Outcome;

  // `link` must outlive it.
  explicit Publisher(Producer& link);
  Publisher(const Publisher&) = delete;
  ~Publisher();

  // `lineage` is empty unless the frame is a received one, or is made from one. Unless the outcome
  // is `done`, the call may be repeated.
  Outcome publish(wire::Frame& frame, FrameParts& parts, const Work& work, const Lineage& lineage,
                  const Reframing& reframing, Time deadline = never);
  // Makes the stream as live as its producers', and admits only their readers. publish() does this
  // too, so call it only to have that happen sooner.
  void follow(const Lineage& lineage);
  // The same for all that feeds a pipeline, since not every element passes a lineage on.
  void follow(const Sources& sources);
  // Nobody is there to take the frame.
  void pass_over(const Lineage& lineage);

  // What a pipeline knows of its frames' timing. They are then paced if either it or their lineage
  // says so.
  void set_pipeline_latency(const LatencyEvent& latency) { pipeline_latency_ = latency; }
  // Unless the consumers have it. publish() does this too.
  Outcome send_latency(Time deadline);

 private:
  class Herald;

  bool may_forward(const Frame& received);
  void inherit(wire::Frame& frame, const Lineage& lineage, const Reframing& reframing);
  bool follow_readers(const std::shared_ptr<const wire::Terms>& terms);
  void measure(const wire::Frame& frame, const Lineage& lineage);
  void update_liveness();

  Producer& link_;
  const std::shared_ptr<Herald> herald_;
  const uint32_t maker_;        // See wire::Region.
  std::shared_ptr<Feed> feed_;  // These two are those of the last lineage.
  std::shared_ptr<const StreamContext> context_;
  struct Followed {
    uint64_t gaps = 0;
    std::optional<bool> is_live;
  };
  std::map<std::weak_ptr<Feed>, Followed, std::owner_less<>> followed_;
  std::shared_ptr<const wire::Terms> terms_;  // That follow_readers() was last given.
  bool may_forward_ = true;
  bool has_camera_ = false;
  uint64_t gaps_ = 0;
  uint64_t gaps_published_ = 0;
  std::optional<LatencyEvent> pipeline_latency_;
  bool is_repeat_ = false;  // The wait for a consumer is no delay of ours.
  LatencyMeter meter_;
  LatencyEvent latency_sent_;
};

}  // namespace cudaipc
