// SPDX-License-Identifier: LGPL-2.1-or-later
// What has arrived and not yet been received, in order. Plain data.
#pragma once

#include <list>
#include <variant>

#include "consumer/connection.h"
#include "os/clock.h"

namespace cudaipc {

class DeliveryQueue {
 public:
  struct HeldFrame {
    Hold hold;
    wire::Frame description;
    wire::Sequence previous;  // The last frame before it that was not left out.
  };

  // Each carries the stream that it came under, so a change of stream needs no place of its own.
  struct Arrival {
    uint64_t connection = 0;
    int64_t clock_offset = 0;
    std::shared_ptr<const wire::Stream> stream;
    std::variant<HeldFrame, wire::Event> content;
  };

  void push(Arrival&& arrival);
  // Needs !empty(). The caller moves from the result, before it next changes the queue.
  Arrival& pop();
  // Needs frames() > 0.
  Hold remove_oldest_frame();

  // From the arrival of the oldest frame to that of the newest. Needs frames() > 0.
  Duration time_span() const;

  // Frames are bounded by the window; this bounds the events.
  bool is_full() const;
  // Removes the events that are not stream state, and the state that no frame will see. Returns how
  // many of the first kind.
  size_t shed_events();

  bool empty() const { return arrivals_.empty(); }
  size_t frames() const { return frames_; }

 private:
  using List = std::list<Arrival>;

  Arrival& take(List::iterator arrival);

  List arrivals_;
  List spare_;  // Nodes to use again, so that a frame costs no allocation.
  size_t frames_ = 0;
  size_t event_bytes_ = 0;
};

}  // namespace cudaipc
