// SPDX-License-Identifier: LGPL-2.1-or-later
// The gates of the frames that were published while their GPU work was pending.
#pragma once

#include <map>

#include "memory/fence_queue.h"
#include "transport/backlog.h"
#include "wire/tally.h"

namespace cudaipc {

// Not thread-safe.
class GateQueue {
 public:
  // Gets null, or why the fence failed. It runs on the fence thread, and should call open().
  using OnComplete = std::function<void(Gate, const Error*)>;

  explicit GateQueue(FenceQueue& fences) : fences_(fences) {}

  // The gate that a frame published now goes behind.
  Gate newest() const { return newest_; }
  Gate last_opened() const { return last_opened_; }
  bool are_open() const { return last_opened_ == newest_; }
  // The publisher may run only so far ahead of its own GPU work. Those frames take up window.
  bool has_room() const { return newest_ - last_opened_ < max_closed; }
  // How long the gates have stayed closed.
  const wire::Tally& waits() const { return waits_; }

  void add(std::unique_ptr<Fence> fence, OnComplete on_complete) {
    closed_since_[newest_ + 1] = Clock::now();
    fences_.push(std::move(fence), [gate = newest_ + 1, done = std::move(on_complete)](
                                       const Error* failure) { done(gate, failure); });
    ++newest_;
  }
  void open(Gate gate) {
    last_opened_ = gate;
    if (const auto closed = closed_since_.extract(gate))
      waits_.add(Clock::now() - closed.mapped());
  }

 private:
  static constexpr Gate max_closed = 2;

  FenceQueue& fences_;
  Gate newest_ = 0;
  Gate last_opened_ = 0;
  std::map<Gate, Time> closed_since_;
  wire::Tally waits_;
};

}  // namespace cudaipc
