// SPDX-License-Identifier: LGPL-2.1-or-later
// How far a source moves its stream in time, agreed with the other sources of its pipeline.
//
// Sound and picture come over a link each. If each source moved its stream by what its own first
// frame needs, the two would lose their offset. So sources form groups that move as one. A group's
// shift only grows, and then every member's times jump forward alike.
#pragma once

#include <gst/gst.h>

#include <atomic>
#include <memory>
#include <optional>

namespace cudaipc::gst {

enum class TimestampMode { live, original };

// Times are in nanoseconds. Only head_start() may be called off the source's streaming thread.
class SharedShift {
 public:
  struct Request {
    // The monotonic time of the producer's running time zero. The same origin means the same
    // producing pipeline.
    std::optional<int64_t> origin;
    bool follows_clock = false;  // Then so may a group of another producer's streams.
    int64_t own = 0;             // The shift, if no group suits.
    int64_t lowest = INT64_MIN;  // A group suits if its shift is between these.
    int64_t highest = INT64_MAX;
    int64_t least = INT64_MIN;  // The group's shift is raised to this.
    bool leaves_group = false;  // The present one does not suit.
  };

  SharedShift(GstElement* source, TimestampMode mode);
  SharedShift(const SharedShift&) = delete;
  ~SharedShift();

  void align(const Request& request);
  // Gives the pipeline's other sources of this mode a moment to align too.
  void await_others();
  // The producer's origin moves when it pauses.
  void follow_origin(int64_t origin) { origin_.store(origin, std::memory_order_relaxed); }
  int64_t get() const { return group_ ? offset_ + group_->load(std::memory_order_relaxed) : 0; }

  // What all the pipeline's live sources add, so that frames from before it started have a time.
  int64_t head_start() const;
  void raise_head_start(int64_t least);

 private:
  struct Pipeline;

  std::optional<int64_t> offset_in_group_of(const SharedShift& other, const Request& request) const;

  const TimestampMode mode_;
  const std::shared_ptr<Pipeline> pipeline_;
  const size_t sources_in_mode_;  // This one included.
  std::atomic<int64_t> origin_{0};

  // Written under the pipeline's mutex, which the other sources hold to read them.
  std::shared_ptr<std::atomic<int64_t>> group_;
  int64_t offset_ = 0;
  bool has_origin_ = false;
  bool follows_clock_ = false;
};

}  // namespace cudaipc::gst
