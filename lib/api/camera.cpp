// SPDX-License-Identifier: LGPL-2.1-or-later
#include "api/camera.h"

namespace cudaipc::api {
namespace {

constexpr Duration retry_interval = std::chrono::seconds(2);
// One that is only slower than the others is waited for every time.
constexpr Duration longest_pause = std::chrono::seconds(1);

}  // namespace

cudaipc_stats Camera::stats() const {
  cudaipc_stats now = CUDAIPC_STATS_INIT;
  if (consumer_ && cudaipc_consumer_get_stats(consumer_, &now) == CUDAIPC_OK) {
    now.frames -= dropped_;
    now.skipped += dropped_;
  }
  return now;
}

void Camera::open() try {
  if (consumer_ || !frames_.empty() || Clock::now() < retry_at_)
    return;
  dropped_ = 0;
  has_news_ = false;
  consumer_ = open_consumer(settings_);
} catch (const std::exception& error) {
  give_up(error.what());
}

void Camera::give_up(const std::string& why) {
  pass_warnings_on();
  if (std::exchange(failure_, why) != why)
    warnings_.add(cat("going on without the camera at ", quote(address()), ": ", why));
  cudaipc_consumer_close(std::exchange(consumer_, nullptr));
  retry_at_ = Clock::now() + retry_interval;
  next_look_ = never;
  has_failed_ = has_history();
}

void Camera::note_absence(Time now) {
  is_silent_ = last_arrival_ == Time() || now >= last_arrival_ + longest_pause;
}

// A frame that must not be dropped waits alone, and those behind it stay with the consumer.
bool Camera::may_drop(const cudaipc_frame& frame) const {
  return depth_ > 1 && settings_.lossless != true && frame.kind->stream.is_raw_video();
}

[[gnu::hot]] void Camera::fetch(Time now) {
  // Only so many, since an unpaced producer always has another.
  for (size_t i = 0; i < depth_ && consumer_; ++i) {
    if ((!frames_.empty() && !may_drop(*frames_.back().frame)) ||
        (!has_news_.exchange(false) && now < next_look_))
      return;
    OwnedFrame frame;
    try {
      frame.reset(receive_at_once(*consumer_, next_look_));
    } catch (const std::exception& error) {
      return give_up(error.what());
    }
    if (!frame)
      return;
    if (frames_.size() == depth_)
      drop_oldest();
    const int64_t time = frame->info.clock_time;
    last_time_ = wire::is_sane(time) ? time : Duration(now.time_since_epoch()).count();
    frames_.push_back({std::move(frame), last_time_, std::exchange(has_failed_, false)});
    last_arrival_ = now;
    waiting_since_ = std::min(waiting_since_, now);
    is_silent_ = false;
    failure_.clear();
  }
}

void Camera::pass_warnings_on() {
  while (const char* text = cudaipc_consumer_take_warning(consumer_))
    warnings_.add(cat(quote(address()), ": ", text));
}

void Camera::drop_oldest() {
  frames_.pop_front();
  ++dropped_;
  owes_gap_ = true;
}

[[gnu::hot]] OwnedFrame Camera::take(size_t index, Time now) {
  for (; index > 0; --index)
    drop_oldest();
  OwnedFrame frame = std::move(frames_.front().frame);
  owes_gap_ |= frames_.front().follows_failure;
  frames_.pop_front();
  waiting_since_ = frames_.empty() ? never : now;
  if (std::exchange(owes_gap_, false)) {
    frame->info.follows_gap = true;
    ++gaps_;
  }
  frame->lineage.gaps += gaps_;
  return frame;
}

bool Camera::is_starved() const {
  return consumer_ && frames_.empty() && holds_whole_window(*consumer_);
}

}  // namespace cudaipc::api
