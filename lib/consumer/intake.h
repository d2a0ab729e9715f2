// SPDX-License-Identifier: LGPL-2.1-or-later
// What a consumer's producers have sent and its user has not yet taken. It drops what a lossy
// consumer has no use for, finds the gaps, and tells the producers what is released.
#pragma once

#include <span>

#include "consumer/delivery_queue.h"
#include "consumer/options.h"

namespace cudaipc {

// Not thread-safe, and never blocks.
class Intake {
 public:
  struct Next : Standing {
    DeliveryQueue::Arrival* arrival = nullptr;  // Move from it before any other call.
  };

  // Both arguments must outlive it.
  Intake(const ConsumerOptions& options, ConsumerNotifier& notifier)
      : options_(options), notifier_(notifier), is_taking_(options.taking || options.lossless) {}

  const DeliveryQueue& queue() const { return queue_; }
  uint64_t frames() const { return frames_; }
  uint64_t skipped() const { return skipped_; }
  bool is_taking() const { return is_taking_; }
  void set_taking(bool taking);

  void add(const Hold& hold, wire::Frame& frame);
  void add(Connection& connection, wire::Event& event);
  // The producer has published up to `last`, and sent us none of those since the last frame.
  // Returns how many of them it left out for our max-rate.
  uint64_t count_missed(Connection& connection, wire::Sequence last);

  // A frame counts as lent to the user from here on.
  std::optional<Next> take_next();
  void release(std::span<const Hold> holds, wire::Release::Kind kind = wire::Release::Kind::used);
  // Frames that nobody asked for are no drop.
  void clear();

 private:
  const Log& log() const { return notifier_.log(); }
  void hand_over(Next& next, DeliveryQueue::HeldFrame& held);
  void drop(const Hold& hold, const char* why);
  void drop_waiting_frames(size_t keep, const char* why);
  void drop_stale_frames(const Connection& connection);

  const ConsumerOptions& options_;
  ConsumerNotifier& notifier_;
  DeliveryQueue queue_;
  bool is_taking_;
  uint64_t frames_ = 0;
  uint64_t skipped_ = 0;
};

}  // namespace cudaipc
