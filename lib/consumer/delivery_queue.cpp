// SPDX-License-Identifier: LGPL-2.1-or-later
#include "consumer/delivery_queue.h"

#include <algorithm>
#include <set>

namespace cudaipc {
namespace {

constexpr size_t max_events = 1024;
constexpr size_t max_event_bytes = 32 * wire::mebibyte;

// Its stream counts too, since the event may be all that keeps a large caps string alive.
size_t weight_of(const DeliveryQueue::Arrival& arrival) {
  const auto* event = std::get_if<wire::Event>(&arrival.content);
  return event ? event->payload.size() + (arrival.stream ? arrival.stream->caps.size() : 0) : 0;
}

bool is_frame(const DeliveryQueue::Arrival& arrival) {
  return std::holds_alternative<DeliveryQueue::HeldFrame>(arrival.content);
}

}  // namespace

[[gnu::hot]] void DeliveryQueue::push(Arrival&& arrival) {
  if (spare_.empty())
    spare_.emplace_back();
  frames_ += is_frame(arrival) ? 1 : 0;
  event_bytes_ += weight_of(arrival);
  spare_.front() = std::move(arrival);
  arrivals_.splice(arrivals_.end(), spare_, spare_.begin());
}

[[gnu::hot]] DeliveryQueue::Arrival& DeliveryQueue::pop() {
  return take(arrivals_.begin());
}

Hold DeliveryQueue::remove_oldest_frame() {
  Arrival& oldest = take(std::ranges::find_if(arrivals_, is_frame));
  Hold hold = std::move(std::get<HeldFrame>(oldest.content).hold);
  oldest = {};
  return hold;
}

[[gnu::hot]] DeliveryQueue::Arrival& DeliveryQueue::take(List::iterator arrival) {
  frames_ -= is_frame(*arrival) ? 1 : 0;
  event_bytes_ -= weight_of(*arrival);
  spare_.splice(spare_.begin(), arrivals_, arrival);
  return *arrival;
}

Duration DeliveryQueue::time_span() const {
  const auto oldest = std::ranges::find_if(arrivals_, is_frame);
  const auto newest = std::find_if(arrivals_.rbegin(), arrivals_.rend(), is_frame);
  return std::get<HeldFrame>(newest->content).hold.arrived -
         std::get<HeldFrame>(oldest->content).hold.arrived;
}

[[gnu::hot]] bool DeliveryQueue::is_full() const {
  return arrivals_.size() - frames_ >= max_events || event_bytes_ >= max_event_bytes;
}

size_t DeliveryQueue::shed_events() {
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

}  // namespace cudaipc
