// SPDX-License-Identifier: LGPL-2.1-or-later
// The recent stream, for consumers that start in the past. It keeps the frames' slots, and copies
// no bytes.
#pragma once

#include <deque>

#include "producer/stream_state.h"
#include "slots/rate_grid.h"

namespace cudaipc {

// Not thread-safe. Its entries are numbered from the start of the stream.
class History {
 public:
  using Index = uint64_t;

  static constexpr uint64_t most_bytes = 1024 * wire::mebibyte;

  struct Entry {
    std::shared_ptr<const StreamState> state;
    // Those before the frame that are not sticky, each with the state at its time.
    std::vector<std::pair<std::shared_ptr<const StreamState>, wire::Event>> events;
    std::shared_ptr<KeptFrame> frame;  // Null in the last entry, which is still open.
    Duration at{};                     // It never falls, whatever the stream's timestamps do.
    uint64_t bytes_before = 0;
  };

  // `present` must outlive it. With `keeps_last`, it has a compressed stream from its last key
  // frame on.
  History(const StreamState& present, Duration span, bool keeps_last)
      : present_(present), span_(span), keeps_last_(keeps_last), entries_(1) {}

  const StreamState& present() const { return present_; }
  Duration span() const { return span_; }
  bool is_wanted() const {
    return span_ > Duration::zero() ||
           (keeps_last_ && present_.stream() && !present_.stream()->is_raw());
  }
  Index first() const { return first_; }
  Index end() const { return first_ + entries_.size() - 1; }
  // From first() to end(), with that.
  const Entry& entry(Index index) {
    if (index == end())
      note_state();
    return entries_.at(index - first_);
  }

  void add(std::shared_ptr<KeptFrame> kept) {
    note_state();
    const wire::Frame& frame = kept->frame;
    if (!frame.dependent)
      key_frames_.push_back(end());
    // Reordered frames step back a little, and a seek or a restart by more.
    const Duration step(wire::is_sane(kept->time) && latest_time_ ? kept->time - *latest_time_ : 0);
    if (wire::is_sane(kept->time) && (step >= Duration::zero() || step < -std::chrono::seconds(2)))
      latest_time_ = kept->time;
    bytes_ += sizeof(KeptFrame) + Need::of(frame).bytes + frame.size;
    for (const wire::Tensor& tensor : frame.tensors)
      bytes_ += tensor.size();
    published_at_ = kept->published_at;
    Entry& last = entries_.back();
    last.at += std::clamp<Duration>(step, {}, std::chrono::hours(24));
    last.frame = std::move(kept);
    entries_.push_back({.state = last.state, .at = last.at, .bytes_before = bytes_});
  }

  // False if there are too many since the last frame.
  bool add(const wire::Event& event) {
    if (bytes_from(end()) > most_bytes / 16)
      return false;
    bytes_ += Need::of(event).bytes;
    note_state();
    entries_.back().events.emplace_back(entries_.back().state, event);
    return true;
  }

  // The key frame at which a consumer starts, if it is to start in the past.
  std::optional<Index> start_for(Duration rewind) const {
    if (key_frames_.empty() ||
        (rewind == Duration::zero() && (!keeps_last_ || present_.stream()->is_raw())))
      return std::nullopt;
    return key_frame_before(rewind - Duration(monotonic_ns() - published_at_));
  }

  // The oldest entry that a consumer could start at, if memory were no object.
  Index first_wanted() const {
    return is_wanted() && !key_frames_.empty() ? key_frame_before(span_) : end();
  }
  // The next that it could start at.
  Index key_frame_after(Index index) const {
    const auto next = std::ranges::upper_bound(key_frames_, index);
    return next == key_frames_.end() ? end() : *next;
  }
  bool fits_from(Index index) const { return bytes_from(index) <= most_bytes; }
  // Whether a consumer that is there has little hope of catching up.
  bool is_far_behind(Index index) const {
    const Duration patience = wire::time_to_catch_up(span_);
    return !fits_from(index) ||
           (index < first_wanted() && age_of(index) - age_of(first_wanted()) > patience);
  }

  // `discard` gets each frame, which must not be destroyed under a lock.
  void drop_before(Index index, const auto& discard) {
    for (; first_ < index; ++first_) {
      discard(std::move(entries_.front().frame));
      entries_.pop_front();
    }
    while (!key_frames_.empty() && key_frames_.front() < first_)
      key_frames_.pop_front();
  }

  // No consumer may be reading it.
  void drop_open_events() {
    entries_.back().events.clear();
    entries_.back().bytes_before = bytes_;
  }

 private:
  uint64_t bytes_from(Index index) const {
    return bytes_ - entries_.at(index - first_).bytes_before;
  }
  Duration age_of(Index index) const { return entries_.back().at - entries_.at(index - first_).at; }

  // The last that is at least so much older than the newest frame, or else the first.
  Index key_frame_before(Duration age) const {
    const auto younger =
        std::ranges::partition_point(key_frames_, [&](Index key) { return age_of(key) >= age; });
    return younger == key_frames_.begin() ? *younger : *std::prev(younger);
  }

  void note_state() {
    std::shared_ptr<const StreamState>& known = entries_.back().state;
    if (known && known->revision() == present_.revision())
      return;
    auto copy = std::make_shared<StreamState>(present_);
    copy->newest.reset();
    bytes_ += copy->stream() ? Need::of(*copy->stream()).bytes : 0;
    for (const StreamState::Sticky& sticky : copy->sticky_events())
      bytes_ += Need::of(sticky.event).bytes;
    known = std::move(copy);
  }

  const StreamState& present_;
  const Duration span_;
  const bool keeps_last_;
  std::deque<Entry> entries_;
  std::deque<Index> key_frames_;
  Index first_ = 0;
  uint64_t bytes_ = 0;  // Of all entries so far.
  std::optional<int64_t> latest_time_;
  int64_t published_at_ = 0;  // Of the newest frame.
};

// Where a consumer is that has not yet reached the present.
struct Replay {
  History* history = nullptr;
  History::Index entry = 0;
  size_t events_sent = 0;                    // Of that entry.
  std::shared_ptr<const StreamState> state;  // That the consumer has.
  std::optional<RateGrid> grid;
  // It has not asked for the past, and needs these frames only to decode the present.
  bool is_made_current = false;
};

}  // namespace cudaipc
