// SPDX-License-Identifier: LGPL-2.1-or-later
#include "consumer/intake.h"

#include <algorithm>

namespace cudaipc {
namespace {

// A window of packets can last for hours, and a lossy consumer must not fall that far behind.
constexpr Duration longest_packet_wait = std::chrono::seconds(2);

}  // namespace

void Intake::set_taking(bool taking) {
  is_taking_ = taking;
  if (!taking)
    drop_waiting_frames(0, "the consumer has paused");
}

[[gnu::hot]] uint64_t Intake::count_missed(Connection& connection, wire::Sequence last) {
  const uint64_t missed = connection.advance_to(last);
  const uint64_t unwanted = std::min(missed, std::exchange(connection.left_out, {}).frames);
  skipped_ += missed - unwanted;
  if (missed > unwanted)
    CUDAIPC_LOG(log(), debug, "the producer has dropped ", missed - unwanted,
                " frames; its log says why");
  return unwanted;
}

[[gnu::hot]] void Intake::add(const Hold& hold, wire::Frame& frame) {
  Connection& connection = *hold.connection;
  if (connection.is_former) {
    connection.advance_to(frame.sequence);
    return release({&hold, 1});
  }
  const bool has_left_a_gap = connection.left_out.is_a_gap;
  const uint64_t unwanted = count_missed(connection, frame.sequence - 1);
  connection.advance_to(frame.sequence);
  const wire::Sequence previous = frame.sequence - 1 - (has_left_a_gap ? 0 : unwanted);
  CUDAIPC_LOG(log(), trace, "frame ", frame.sequence, " has arrived in slot ", frame.slot,
              ", behind ", queue_.frames(), " others");
  try {
    queue_.push({connection.serial(), connection.clock_offset(), connection.stream(),
                 DeliveryQueue::HeldFrame{hold, std::move(frame), previous}});
  } catch (const std::bad_alloc&) {
    drop(hold, "memory has run out");
    throw;
  }
  if (!options_.lossless)
    drop_stale_frames(connection);
}

void Intake::add(Connection& connection, wire::Event& event) {
  if (connection.is_former)
    return;
  queue_.push(
      {connection.serial(), connection.clock_offset(), connection.stream(), std::move(event)});
  if (options_.lossless || !queue_.is_full())
    return;
  const size_t lost = queue_.shed_events();
  skipped_ += lost;
  CUDAIPC_LOG(log(), debug, lost, " events are dropped: too many are waiting");
}

[[gnu::hot]] std::optional<Intake::Next> Intake::take_next() {
  while (!queue_.empty()) {
    Next next{{}, &queue_.pop()};
    auto* held = std::get_if<DeliveryQueue::HeldFrame>(&next.arrival->content);
    if (!held)
      return next;
    const Hold& hold = held->hold;
    const Connection& connection = *hold.connection;
    next.follows_drop = held->previous != connection.last_delivered;
    if (hold.is_on_gpu && goes_by_host(connection.route) &&
        hold.sequence > connection.asked_after) {
      drop(hold, "it was sent in place before the producer had our answer");
    } else if (connection.is_overdrawn() && connection.lent().places() >= connection.window()) {
      drop(hold, "it is the stream's last, and the user holds the whole window");
    } else if (next.follows_drop && held->description.dependent) {
      drop(hold, "it needs an earlier frame, so we wait for a key frame");
    } else {
      hand_over(next, *held);
      return next;
    }
    *next.arrival = {};
  }
  return std::nullopt;
}

[[gnu::hot]] void Intake::hand_over(Next& next, DeliveryQueue::HeldFrame& held) {
  Hold& hold = held.hold;
  Connection& connection = *hold.connection;
  const uint64_t earlier_gaps = held.description.earlier_gaps;
  next.is_first = std::exchange(connection.last_delivered, hold.sequence) == 0;
  const bool follows_restart = next.is_first && frames_ > 0;
  next.follows_gap = std::exchange(connection.earlier_gaps, earlier_gaps) != earlier_gaps ||
                     next.follows_drop || follows_restart;
  hold.is_rerouted |= hold.is_on_gpu && connection.route == Route::peer;
  connection.lend(hold);
  const bool is_packet = hold.shared != wire::no_slot;
  next.fills_window = connection.lent().places() >= connection.window() / (is_packet ? 2 : 1);
  ++frames_;
  CUDAIPC_LOG(log(), trace, "frame ", hold.sequence, " is received");
}

[[gnu::hot]] void Intake::release(std::span<const Hold> holds, wire::Release::Kind kind) {
  for (const Hold& hold : holds) {
    CUDAIPC_LOG(log(), trace, "frame ", hold.sequence,
                kind == wire::Release::Kind::passed_on ? " is passed on" : " is released");
  }
  while (!holds.empty()) {
    Connection& connection = *holds.front().connection;
    const auto is_its = [&](const Hold& hold) { return hold.connection == &connection; };
    const auto count = static_cast<size_t>(std::ranges::find_if_not(holds, is_its) - holds.begin());
    connection.release(holds.first(count), kind);
    holds = holds.subspan(count);
    if (connection.is_former || connection.has_unused_pool() || !connection.transport.is_quiet())
      notifier_.service().set();
  }
}

void Intake::clear() {
  while (queue_.frames() > 0) {
    const Hold unwanted = queue_.remove_oldest_frame();
    release({&unwanted, 1});
  }
  queue_ = {};
}

void Intake::drop(const Hold& hold, const char* why) {
  CUDAIPC_LOG(log(), debug, "frame ", hold.sequence, " is dropped: ", why);
  ++skipped_;
  release({&hold, 1}, wire::Release::Kind::dropped);
}

void Intake::drop_waiting_frames(size_t keep, const char* why) {
  while (queue_.frames() > keep)
    drop(queue_.remove_oldest_frame(), why);
}

[[gnu::hot]] void Intake::drop_stale_frames(const Connection& connection) {
  if (!is_taking_)
    return drop_waiting_frames(0, "the consumer is paused");
  if (connection.stream()->is_raw_video())
    drop_waiting_frames(options_.buffer_size, "newer ones fill buffer-size");
  // With the window full the producer would drop the newest frames, and we want those.
  while (queue_.frames() > 1 && connection.window_is_full())
    drop(queue_.remove_oldest_frame(), "newer ones fill the window");
  while (queue_.frames() > connection.window() && queue_.time_span() > longest_packet_wait)
    drop(queue_.remove_oldest_frame(), "it has waited for 2 s");
}

}  // namespace cudaipc
