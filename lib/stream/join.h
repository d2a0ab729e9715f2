// SPDX-License-Identifier: LGPL-2.1-or-later
// Holds a consumer's next frame back until its result streams have passed it, and attaches their
// results.
#pragma once

#include <list>
#include <set>

#include "os/poller.h"
#include "stream/options.h"
#include "stream/result_stream.h"

namespace cudaipc {

// One thread at a time may receive, or ask for the descriptor.
class Join {
 public:
  // `camera` must outlive it, and has `cameras_options`.
  Join(Consumer& camera, const ConsumerOptions& cameras_options, const JoinOptions& options);

  // These are as a Consumer's.
  Consumer::Delivery receive(Time deadline);
  int ready_fd();
  Time next_look() const { return next_look_; }
  // Any thread. They act on the result streams alone.
  void set_interrupted(bool interrupted);
  void leave();

 private:
  struct Waiting {
    ResultStream* stream = nullptr;  // Null if the frame is ready.
    Time until = never;
  };

  Consumer::Delivery next_of_camera(Time deadline);
  std::optional<Goal> goal_of(const Consumer::Delivery& delivery);
  // Unless it returns true, the delivery is kept for the next call, and another says why.
  bool await_results(Consumer::Delivery& delivery, Time deadline);
  Waiting what_to_wait_for(const Frame& frame);
  bool is_worth_waiting(const Frame& frame, const ResultStream& stream);
  void watch(const Waiting& waiting);
  void warn_once(std::string text);

  Consumer& camera_;
  const uint64_t results_wait_ns_;
  const Duration max_age_;
  const ConsumerNotifier::Observer observer_;
  const Log log_;
  const ResultStream::Warn warn_ = std::bind_front(&Join::warn_once, this);
  std::set<std::string> warnings_;
  std::list<ResultStream> streams_;

  std::optional<Consumer::Delivery> pending_;
  Goal goal_;  // Of that.
  std::optional<Time> waiting_since_;
  Time next_look_ = never;
  Time next_word_;               // When to tell the camera again that it is not we who are slow.
  std::vector<Result> results_;  // Kept, so that a frame costs no allocation.
  ReadyResults ready_;

  struct Readiness {
    Poller poller;
    Alarm alarm;
    int watched = -1;
  };
  std::unique_ptr<Readiness> readiness_;  // Once the descriptor is asked for.
};

}  // namespace cudaipc
