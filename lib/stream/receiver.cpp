// SPDX-License-Identifier: LGPL-2.1-or-later
#include "stream/receiver.h"

#include "consumer/signals.h"
#include "producer/stream_state.h"
#include "slots/rate_grid.h"
#include "stream/join.h"
#include "stream/kind.h"

namespace cudaipc {
namespace {

std::shared_ptr<StreamContext> with_sticky(const StreamContext& context, const SharedEvent& event) {
  auto changed = std::make_shared<StreamContext>(context);
  std::vector<SharedEvent>& events = changed->sticky_events;
  if (event->key == stream_start_key) {
    std::erase_if(events, [](const SharedEvent& old) {
      return old->key == stream_tags_key || old->key == stream_toc_key;
    });
  }
  const auto same = std::ranges::find(events, event->key, &wire::Event::key);
  if (same != events.end())
    *same = event;
  else if (events.size() < StreamState::max_sticky_events)
    events.push_back(event);
  return changed;
}

}  // namespace

Receiver::Receiver(const ConsumerOptions& options, const JoinOptions& join, Events events)
    : wanted_rate_(options.max_rate),
      keeps_(events),
      link_(options),
      join_(join.results.empty() ? nullptr : std::make_unique<Join>(link_, options, join)),
      lineage_{.feed = std::make_shared<Feed>()} {}

Receiver::~Receiver() {
  lineage_.feed->is_closed = true;
}

int Receiver::ready_fd() {
  return join_ ? join_->ready_fd() : link_.ready_fd();
}

Time Receiver::next_look() const {
  return join_ ? join_->next_look() : never;
}

void Receiver::set_interrupted(bool interrupted) {
  link_.set_interrupted(interrupted);
  if (join_)
    join_->set_interrupted(interrupted);
}

void Receiver::leave() {
  link_.leave();
  if (join_)
    join_->leave();
}

void Receiver::fail(const Error& error) {
  link_.fail(error);
  leave();
}

[[gnu::hot]] Consumer::Delivery Receiver::receive(Time deadline) {
  using Kind = Consumer::Delivery::Kind;
  const auto next = [&] { return join_ ? join_->receive(deadline) : link_.receive(deadline); };
  Consumer::Delivery delivery = next();
  for (; delivery.kind == Kind::event && delivery.event.key == PassedSignal::key; delivery = next())
    lineage_.feed->progress->note_passed(wire::unpack<PassedSignal>(delivery.event.payload).origin);
  if (delivery.connection > connection_) {
    connection_ = delivery.connection;
    context_ = std::make_shared<StreamContext>();
  }
  if (const double rate = wanted_rate_.load(std::memory_order_relaxed); rate != max_rate_) {
    frame_interval_ = frame_interval_for(max_rate_ = rate);
    their_stream_.reset();
  }
  if (delivery.stream && max_rate_ > 0)
    follow_stream(delivery.stream);
  if (delivery.kind == Kind::frame)
    note_frame(delivery.frame, *delivery.stream);
  else if (delivery.kind == Kind::event)
    note_event(delivery);
  return delivery;
}

void Receiver::follow_stream(std::shared_ptr<const wire::Stream>& stream) {
  if (stream != their_stream_) {
    our_stream_ = std::make_shared<wire::Stream>(at_max_rate(*stream, max_rate_));
    their_stream_ = stream;
  }
  stream = our_stream_;
}

[[gnu::hot]] void Receiver::note_frame(Frame& frame, const wire::Stream& stream) {
  wire::Frame& description = frame.description;
  // A raw frame also stands for those that max-rate has left out after it.
  if (stream.is_raw())
    description.duration = std::max(description.duration, frame_interval_);
  if (frame.terms != context_->terms) {
    auto known = std::make_shared<StreamContext>(*context_);
    known->upstream = frame.upstream();
    known->terms = frame.terms;
    context_ = std::move(known);
  }
  lineage_.context = context_;
  lineage_.origin = description.origin;
  lineage_.origin_time = description.origin_time;
  lineage_.view = description.view;
  lineage_.passed = description.passed;
  lineage_.size = stream.size();
  lineage_.clock_time = description.clock_time;
  lineage_.arrived = Duration(frame.arrived().time_since_epoch()).count();
  ++lineage_.frames;
  lineage_.ticket = frame.terms->is_awaited
                        ? lineage_.feed->progress->open(lineage_.frames, description)
                        : nullptr;
  lineage_.gaps += frame.follows_gap ? 1 : 0;
  lineage_.events_before_last_frame = std::exchange(lineage_.events, events_);
}

void Receiver::note_event(Consumer::Delivery& delivery) {
  wire::Event& event = delivery.event;
  if (event.key == LatencyEvent::key) {
    auto changed = std::make_shared<StreamContext>(*context_);
    changed->latency = wire::unpack<LatencyEvent>(event.payload);
    context_ = std::move(changed);
    return;
  }
  if (event.key == GapEvent::key) {
    auto gap = wire::unpack<GapEvent>(event.payload);
    gap.clock_time = wire::is_sane(gap.clock_time) ? gap.clock_time + delivery.clock_offset
                                                   : wire::no_clock_time;
    event = event_of(gap);
  }
  if (keeps_ == Events::not_kept)
    return;

  // A segment starts with the flushes so far. For our consumers, a new producer of ours is one
  // more.
  if (uint64_t flushes = 0;
      event.key == wire::segment_key && event.payload.size() >= sizeof flushes) {
    flushes = wire::unpack<uint64_t>(event.payload) + ((connection_ - 1) << 32U);
    std::memcpy(event.payload.data(), &flushes, sizeof flushes);
  }
  const SharedEvent shared = std::make_shared<wire::Event>(event);
  if (event.sticky)
    context_ = with_sticky(*context_, shared);
  lineage_.feed->add({events_++, lineage_.frames, shared, context_});
}

}  // namespace cudaipc
