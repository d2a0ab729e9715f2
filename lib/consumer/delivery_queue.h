// SPDX-License-Identifier: LGPL-2.1-or-later
// What has arrived and not yet been received, in order. Plain data.
#pragma once

#include <algorithm>
#include <list>
#include <set>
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

  [[gnu::hot]] void push(Arrival&& arrival) {
    if (spare_.empty())
      spare_.emplace_back();
    frames_ += is_frame(arrival) ? 1 : 0;
    event_bytes_ += weight_of(arrival);
    spare_.front() = std::move(arrival);
    arrivals_.splice(arrivals_.end(), spare_, spare_.begin());
  }

  // Needs !empty(). The caller moves from the result, before it next changes the queue.
  [[gnu::hot]] Arrival& pop() { return take(arrivals_.begin()); }
  // Needs frames() > 0.
  Hold remove_oldest_frame() {
    Arrival& oldest = take(std::ranges::find_if(arrivals_, is_frame));
    Hold hold = std::move(std::get<HeldFrame>(oldest.content).hold);
    oldest = {};
    return hold;
  }

  // From the arrival of the oldest frame to that of the newest. Needs frames() > 0.
  Duration time_span() const {
    const auto oldest = std::ranges::find_if(arrivals_, is_frame);
    const auto newest = std::find_if(arrivals_.rbegin(), arrivals_.rend(), is_frame);
    return std::get<HeldFrame>(newest->content).hold.arrived -
           std::get<HeldFrame>(oldest->content).hold.arrived;
  }

  size_t frames_from_before(Time time) const {
    return static_cast<size_t>(std::ranges::count_if(arrivals_, [time](const Arrival& arrival) {
      const auto* held = std::get_if<HeldFrame>(&arrival.content);
      return held && held->hold.arrived <= time;
    }));
  }
  // Null unless the newest arrival is an event.
  wire::Event* last_event() {
    return arrivals_.empty() ? nullptr : std::get_if<wire::Event>(&arrivals_.back().content);
  }

  // Frames are bounded by the window; this bounds the events.
  [[gnu::hot]] bool is_full() const {
    return arrivals_.size() - frames_ >= max_events || event_bytes_ >= max_event_bytes;
  }
  // Removes the events that are not stream state, and the state that no frame will see. Returns how
  // many of the first kind.
  size_t shed_events() {
    std::set<std::string> replaced;  // Keys that come again before the next frame.
    size_t lost = 0;
    for (auto arrival = arrivals_.end(); arrival != arrivals_.begin();) {
      const auto* event = std::get_if<wire::Event>(&(--arrival)->content);
      if (!event)
        replaced.clear();
      if (!event || (event->sticky && replaced.insert(event->key).second))
        continue;
      lost += event->sticky ? 0 : 1;
      event_bytes_ -= weight_of(*arrival);
      arrival = arrivals_.erase(arrival);
    }
    return lost;
  }

  bool empty() const { return arrivals_.empty(); }
  size_t frames() const { return frames_; }

 private:
  static constexpr size_t max_events = 1024;
  static constexpr size_t max_event_bytes = 32 * wire::mebibyte;

  // Its stream counts too, since the event may be all that keeps a large caps string alive.
  static size_t weight_of(const Arrival& arrival) {
    const auto* event = std::get_if<wire::Event>(&arrival.content);
    return event ? event->payload.size() + (arrival.stream ? arrival.stream->caps.size() : 0) : 0;
  }

  static bool is_frame(const Arrival& arrival) {
    return std::holds_alternative<HeldFrame>(arrival.content);
  }

  using List = std::list<Arrival>;

  [[gnu::hot]] Arrival& take(List::iterator arrival) {
    frames_ -= is_frame(*arrival) ? 1 : 0;
    event_bytes_ -= weight_of(*arrival);
    spare_.splice(spare_.begin(), arrivals_, arrival);
    return *arrival;
  }

  List arrivals_;
  List spare_;  // Nodes to use again, so that a frame costs no allocation.
  size_t frames_ = 0;
  size_t event_bytes_ = 0;
};

}  // namespace cudaipc
