// SPDX-License-Identifier: LGPL-2.1-or-later
// Where a received frame comes from. A stage hands it to its Publisher along with that frame, or
// with one that it has made from it. It holds no pixels.
#pragma once

#include "slots/upstream.h"
#include "stream/events.h"

namespace cudaipc {

class Feed;

using SharedEvent = std::shared_ptr<const wire::Event>;

// What holds for a producer's frames between two of its sticky events.
struct StreamContext {
  std::weak_ptr<const Upstream> upstream;
  std::shared_ptr<const wire::Terms> terms;
  // The newest of each key, in the order in which the keys first came.
  std::vector<SharedEvent> sticky_events;
  LatencyEvent latency;  // It is not among those, since a stage adds to it.
};

struct Lineage {
  explicit operator bool() const { return context != nullptr; }

  std::shared_ptr<Feed> feed;
  std::shared_ptr<const StreamContext> context;
  std::shared_ptr<void> ticket;  // While a join waits. See Progress::open().
  wire::FrameOrigin origin;      // These four are the frame's.
  int64_t origin_time = 0;
  wire::Affine view = wire::Affine::unknown();
  wire::Sequence passed = 0;
  wire::Size size;  // Of its stream's pictures.
  int64_t clock_time = wire::no_clock_time;
  int64_t arrived = 0;  // On CLOCK_MONOTONIC.
  // These count from the start of its Receiver, up to this frame.
  uint64_t frames = 0;
  uint64_t gaps = 0;
  uint64_t events = 0;
  uint64_t events_before_last_frame = 0;
};

// How a stage has made a picture from that of its lineage.
struct Reframing {
  wire::Size input;       // What it began with, which is the whole of that picture. Empty for none.
  wire::Affine to_input;  // From the pixels that it ended with.
};

}  // namespace cudaipc
