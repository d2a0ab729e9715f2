// SPDX-License-Identifier: LGPL-2.1-or-later
// One of a join's result streams: its recent results, and how far it has come.
#pragma once

#include <deque>

#include "consumer/consumer.h"
#include "stream/results.h"

namespace cudaipc {

// A place in the camera's stream, which the result streams are to pass.
struct Goal {
  wire::FrameOrigin origin;
  Time since;
  bool is_live = true;
  Duration wait{};
};

// For the receiving thread, apart from link().
class ResultStream {
 public:
  using Warn = std::function<void(std::string)>;

  // `camera` has the options of the stream that the results go on.
  ResultStream(std::string address, const ConsumerOptions& camera, Warn warn);

  Consumer& link() { return link_; }
  const std::string& address() const { return address_; }

  // Reads what has come, as far as the frame needs. Returns until when, at the latest, the frame
  // should wait for more: a time in the past if it need not.
  Time catch_up(const Goal& goal);
  // Whether it has been there for the connection timeout, and has passed nothing of the camera's
  // stream.
  bool seems_unfed() const;
  // False if it is interrupted.
  bool await_news(Time deadline);
  // After catch_up(). It forgets what later frames have no use for.
  Result result_for(const wire::Frame& frame, Duration max_age);
  // The camera's stream is over.
  void finish();

 private:
  void follow(uint64_t stream);
  bool has_passed(const wire::FrameOrigin& origin) const;
  Consumer::Delivery::Kind read(Time deadline);
  void take(Frame&& result);
  void note_passed(const wire::FrameOrigin& origin);
  void warn_of_stranger();

  const std::string address_;
  const Warn warn_;
  const Duration connection_timeout_;
  Consumer link_;

  uint64_t stream_ = 0;  // The origin of the camera's frames, and that before its last restart.
  uint64_t former_stream_ = 0;
  std::deque<Frame> results_;                  // Those without tensors hold nothing.
  std::map<uint64_t, wire::Sequence> passed_;  // By origin. One stage may serve many cameras.
  bool is_there_ = false;
  bool has_failed_ = false;
  bool is_fed_ = false;                 // It has passed something of our origin on this connection.
  std::optional<Time> expected_until_;  // Its first connection. Set by the first frame.
  Time last_progress_;
  std::optional<Time> stranger_since_;  // All that it has sent since then is of other origins.
};

}  // namespace cudaipc
