// SPDX-License-Identifier: LGPL-2.1-or-later
// One stream of a Cameras: its consumer while it has one, and the frames to choose from.
#pragma once

#include <deque>

#include "api/frame.h"
#include "api/programs.h"
#include "api/warnings.h"

namespace cudaipc::api {

struct ReleaseFrame {
  void operator()(cudaipc_frame* frame) const { cudaipc_frame_release(frame, CUDAIPC_NO_STREAM); }
};
using OwnedFrame = std::unique_ptr<cudaipc_frame, ReleaseFrame>;

// For one thread. A failure is a warning, and it is tried again later.
class Camera {
 public:
  struct Waiting {
    OwnedFrame frame;
    int64_t time = 0;
    bool follows_failure = false;
  };

  // `ring` is called on any thread when there is news. `depth` is how many frames it keeps.
  Camera(ConsumerSettings settings, size_t depth, std::function<void()> ring, Warnings& warnings)
      : settings_(std::move(settings)), depth_(depth), warnings_(warnings) {
    settings_.on_news = [this, ring = std::move(ring)] {
      if (!has_news_.exchange(true))
        ring();
    };
  }
  Camera(const Camera&) = delete;
  ~Camera() { cudaipc_consumer_close(consumer_); }

  const std::string& address() const { return settings_.address; }
  bool is_open() const { return consumer_ != nullptr; }
  bool is_connected() const { return stats().peers > 0; }
  cudaipc_stats stats() const;
  const std::deque<Waiting>& frames() const { return frames_; }  // The oldest first.
  Time waiting_since() const { return waiting_since_; }
  // When it should be fetched from, though it has no news.
  Time next_look() const { return next_look_; }

  // Does nothing while it is open, or has failed lately.
  void open();
  void give_up(const std::string& why);
  void fetch(Time now);
  void pass_warnings_on();
  // The user holds its whole window.
  bool is_starved() const;
  // Drops those before it.
  OwnedFrame take(size_t index, Time now);

  // Whether a frame of about this time may still come, and is worth waiting for.
  bool is_expected_at(int64_t time) const {
    return !is_silent_ && last_time_ < time && is_connected();
  }
  // It has been waited for in vain.
  void note_absence(Time now);
  // Whether frames have come from this address before.
  bool has_history() const { return has_failed_ || last_arrival_ != Time(); }
  // An earlier camera of this address has had frames.
  void note_outage() { has_failed_ = true; }

 private:
  bool may_drop(const cudaipc_frame& frame) const;
  void drop_oldest();

  ConsumerSettings settings_;
  const size_t depth_;
  Warnings& warnings_;
  std::atomic<bool> has_news_{false};
  cudaipc_consumer* consumer_ = nullptr;
  Time retry_at_;
  std::string failure_;

  std::deque<Waiting> frames_;
  Time waiting_since_ = never;
  Time next_look_ = never;
  int64_t last_time_ = INT64_MIN;
  Time last_arrival_;
  bool is_silent_ = false;   // It is not waited for until it has sent a frame.
  bool has_failed_ = false;  // Since its last frame.
  bool owes_gap_ = false;
  uint64_t gaps_ = 0;  // That we have made, and so the consumer knows nothing of.
  uint64_t dropped_ = 0;
};

}  // namespace cudaipc::api
