// SPDX-License-Identifier: LGPL-2.1-or-later
// What a consumer's producers have sent and its user has not yet taken. It drops what a lossy
// consumer has no use for, finds the gaps, and tells the producers what is released.
#pragma once

#include <algorithm>
#include <span>

#include "consumer/delivery_queue.h"
#include "consumer/options.h"
#include "consumer/signals.h"

namespace cudaipc {

// Not thread-safe, and never blocks.
class Intake {
 public:
  struct Next : Standing {
    DeliveryQueue::Arrival* arrival = nullptr;  // Move from it before any other call.
  };

  // Both arguments must outlive it.
  Intake(const ConsumerOptions& options, ConsumerNotifier& notifier)
      : options_(options),
        notifier_(notifier),
        wants_frames_(options.taking),
        is_lossless_(options.lossless.value_or(false)) {}

  const DeliveryQueue& queue() const { return queue_; }
  uint64_t frames() const { return frames_; }
  uint64_t skipped() const { return skipped_; }
  bool wants_frames() const { return wants_frames_; }
  bool is_lossless() const { return is_lossless_; }
  // As the producer has agreed.
  void set_lossless(bool lossless) { is_lossless_ = options_.lossless.value_or(lossless); }
  // The past comes all at once, and a lossy consumer must not drop it for being old.
  bool is_catching_up() const { return past_ != Past::over; }
  void start_in_the_past(bool does, Duration history) {
    past_ = does ? Past::coming : Past::over;
    time_to_catch_up_ = wire::time_to_catch_up(history);
  }
  void note_end_of_past() {
    past_ = is_catching_up() && queue_.frames() > 0 ? Past::waiting : Past::over;
  }
  void set_taking(bool taking) {
    wants_frames_ = taking;
    if (!taking && !is_lossless_)
      drop_waiting_frames(0, "the consumer has paused");
  }

  [[gnu::hot]] void add(const Hold& hold, wire::Frame& frame) {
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
    if (!is_lossless_)
      drop_stale_frames(connection);
  }

  void add(Connection& connection, wire::Event& event) {
    if (connection.is_former)
      return;
    queue_.push(
        {connection.serial(), connection.clock_offset(), connection.stream(), std::move(event)});
    if (is_lossless_ || !queue_.is_full())
      return;
    const size_t lost = queue_.shed_events();
    skipped_ += lost;
    CUDAIPC_LOG(log(), debug, lost, " events are dropped: too many are waiting");
  }

  // One takes the place of the last, so that those for a model's left-out frames never pile up.
  void add(Connection& connection, const wire::Passed& passed) {
    wire::Event signal = wire::event_of(PassedSignal{passed});
    wire::Event* last = queue_.last_event();
    if (last && last->key == signal.key && last->payload.size() == signal.payload.size() &&
        wire::unpack<wire::Passed>(last->payload).origin.stream == passed.origin.stream)
      *last = std::move(signal);
    else
      add(connection, signal);
  }

  // The producer has published up to `last`, and sent us none of those since the last frame.
  // Returns how many of them it left out for our max-rate.
  [[gnu::hot]] uint64_t count_missed(Connection& connection, wire::Sequence last) {
    const uint64_t missed = connection.advance_to(last);
    const uint64_t unwanted = std::min(missed, std::exchange(connection.left_out, {}).frames);
    skipped_ += missed - unwanted;
    if (missed > unwanted)
      CUDAIPC_LOG(log(), debug, "the producer has dropped ", missed - unwanted,
                  " frames; its log says why");
    return unwanted;
  }

  // A frame counts as lent to the user from here on.
  [[gnu::hot]] std::optional<Next> take_next() {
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
        if (past_ == Past::waiting)
          note_end_of_past();
        hand_over(next, *held);
        return next;
      }
      *next.arrival = {};
    }
    return std::nullopt;
  }

  [[gnu::hot]] void release(std::span<const Hold> holds,
                            wire::Release::Kind kind = wire::Release::Kind::used) {
    for (const Hold& hold : holds) {
      CUDAIPC_LOG(log(), trace, "frame ", hold.sequence,
                  kind == wire::Release::Kind::passed_on ? " is passed on" : " is released");
    }
    while (!holds.empty()) {
      Connection& connection = *holds.front().connection;
      const auto is_its = [&](const Hold& hold) { return hold.connection == &connection; };
      const auto count =
          static_cast<size_t>(std::ranges::find_if_not(holds, is_its) - holds.begin());
      connection.release(holds.first(count), kind);
      holds = holds.subspan(count);
      if (connection.is_former || connection.has_unused_pool() || !connection.transport.is_quiet())
        notifier_.service().set();
    }
  }

  // Frames that nobody asked for are no drop.
  void clear() {
    while (queue_.frames() > 0) {
      const Hold unwanted = queue_.remove_oldest_frame();
      release({&unwanted, 1});
    }
    queue_ = {};
  }

 private:
  // A window of packets can last for hours, and a lossy consumer must not fall that far behind.
  static constexpr Duration longest_packet_wait = std::chrono::seconds(2);

  const Log& log() const { return notifier_.log(); }
  [[gnu::hot]] void hand_over(Next& next, DeliveryQueue::HeldFrame& held) {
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
    next.fills_window =
        connection.lent().places() >= connection.users_window() / (is_packet ? 2 : 1);
    ++frames_;
    CUDAIPC_LOG(log(), trace, "frame ", hold.sequence, " is received");
  }

  void drop(const Hold& hold, const char* why) {
    CUDAIPC_LOG(log(), debug, "frame ", hold.sequence, " is dropped: ", why);
    ++skipped_;
    release({&hold, 1}, wire::Release::Kind::dropped);
  }

  void drop_waiting_frames(size_t keep, const char* why) {
    while (queue_.frames() > keep)
      drop(queue_.remove_oldest_frame(), why);
  }

  [[gnu::hot]] void drop_stale_frames(const Connection& connection) {
    if (!wants_frames_)
      return drop_waiting_frames(0, "the consumer is paused");
    if ((past_ == Past::waiting && connection.window_is_full()) ||
        (is_catching_up() && queue_.time_span() > time_to_catch_up_))
      past_ = Past::over;
    if (is_catching_up())
      return;
    // Those that may still be waiting for results do not count.
    const Duration wait = connection.results_wait();
    const size_t most = options_.buffer_size.value_or(usual_buffer_size);
    if (connection.stream()->is_raw_video() && !options_.wants_results_only &&
        queue_.frames() > most) {
      const size_t due =
          wait == Duration::max() ? 0 : queue_.frames_from_before(Clock::now() - wait);
      drop_waiting_frames(queue_.frames() - due + most, "newer ones fill buffer-size");
    }
    // With the window full the producer would drop the newest frames, and we want those.
    while (queue_.frames() > 1 && connection.window_is_full())
      drop(queue_.remove_oldest_frame(), "newer ones fill the window");
    while (queue_.frames() > connection.window() && queue_.time_span() - longest_packet_wait > wait)
      drop(queue_.remove_oldest_frame(), "it has waited for 2 s");
  }

  const ConsumerOptions& options_;
  ConsumerNotifier& notifier_;
  DeliveryQueue queue_;
  bool wants_frames_;
  bool is_lossless_;
  Duration time_to_catch_up_{};
  enum class Past { coming, waiting, over } past_ = Past::over;
  uint64_t frames_ = 0;
  uint64_t skipped_ = 0;
};

}  // namespace cudaipc
