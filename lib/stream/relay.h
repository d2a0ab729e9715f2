// SPDX-License-Identifier: LGPL-2.1-or-later
// Passes the events of a stage's producers on to its consumers, in their order among the frames.
//
// An event goes out before the first later frame that is published. Once the newest frame that has
// been received is published, events go out as they come, since the next frame may be far off.
#pragma once

#include <map>

#include "producer/producer.h"
#include "stream/feed.h"

namespace cudaipc {

class Relay final : public Feed::Listener, public std::enable_shared_from_this<Relay> {
 public:
  using Outcome = Producer::Outcome;

  // `link` must live until stop().
  explicit Relay(Producer& link) : link_(link) {}

  // For the publishing thread. The headers describe frames of one media type, so they are left out
  // unless the frame `is_alike`.
  [[gnu::hot]] Outcome before_frame(const Lineage& lineage, bool is_alike, Time deadline) {
    stop();
    if (std::exchange(sends_headers_, is_alike) != is_alike)
      context_sent_.reset();
    if (feed_ != lineage.feed) {
      // No frame of a closed feed may follow to take its last events along.
      const Outcome outcome =
          feed_ && feed_->is_closed ? send_events(feed_, UINT64_MAX, deadline) : Outcome::done;
      if (outcome != Outcome::done)
        return outcome;
      feed_ = lineage.feed;
      if (next_events_.try_emplace(feed_, lineage.events_before_last_frame).second) {
        std::erase_if(next_events_, [](const auto& next) { return next.first.expired(); });
        feed_->listen(weak_from_this());
      }
    }
    const Outcome outcome = send_events(feed_, lineage.frames - 1, deadline);
    return outcome == Outcome::done ? send_sticky(lineage.context, deadline) : outcome;
  }

  [[gnu::hot]] void after_frame(const Lineage& lineage) {
    {
      const std::lock_guard lock(mutex_);
      published_frames_ = lineage.frames;
    }
    note_event();
  }

  // Sends what has come since the last frame, and then no more.
  void finish() {
    stop();
    for (const auto& [feed, next] : next_events_) {
      if (const std::shared_ptr<Feed> alive = feed.lock())
        send_events(alive, UINT64_MAX, never);
    }
  }

  [[gnu::hot]] void stop() {
    const std::lock_guard lock(mutex_);
    published_frames_.reset();
  }

  [[gnu::hot]] void note_event() noexcept override try {
    const std::lock_guard lock(mutex_);
    // What finds no room stays in the feed, for the next frame or the end.
    if (published_frames_)
      send_events(feed_, *published_frames_, Time());
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
    // The publishing thread meets the same failure when it sends that event.
  }

 private:
  // Those that came when at most so many frames had been received.
  [[gnu::hot]] Outcome send_events(const std::shared_ptr<Feed>& feed, uint64_t until_frames,
                                   Time deadline) {
    for (uint64_t& next = next_events_.at(feed);; ++next) {
      const std::optional<Feed::Entry> entry = feed->first_from(next);
      if (!entry || entry->frames > until_frames)
        return Outcome::done;
      if (const uint64_t lost = entry->number - std::exchange(next, entry->number)) {
        link_.warn(cat(lost,
                       " events are not passed on: over 4,096 of them, or 32 MiB, came between ",
                       "two of the frames that this stage has published"));
      }
      Outcome outcome = send_sticky(entry->context, deadline);
      if (outcome == Outcome::done && !entry->event->sticky)
        outcome = link_.send_event(*entry->event, deadline);
      if (outcome != Outcome::done)
        return outcome;
    }
  }

  // Those that the consumers do not have yet.
  [[gnu::hot]] Outcome send_sticky(const std::shared_ptr<const StreamContext>& context,
                                   Time deadline) {
    if (context == context_sent_)
      return Outcome::done;
    context_sent_.reset();
    const std::vector<SharedEvent>& wanted = context->sticky_events;
    const auto is_wanted = [this](const SharedEvent& event) {
      return sends_headers_ || event->key != HeadersEvent::key;
    };
    std::erase_if(sticky_sent_, [&](const SharedEvent& sent) {
      if (is_wanted(sent) && std::ranges::count(wanted, sent) > 0)
        return false;
      if (!is_wanted(sent) || std::ranges::count(wanted, sent->key, &wire::Event::key) == 0)
        link_.forget_events(sent->key);
      return true;
    });
    for (const SharedEvent& event : wanted) {
      if (!is_wanted(event) || std::ranges::count(sticky_sent_, event) > 0)
        continue;
      if (const Outcome outcome = link_.send_event(*event, deadline); outcome != Outcome::done)
        return outcome;
      sticky_sent_.push_back(event);
    }
    context_sent_ = context;
    return Outcome::done;
  }

  Producer& link_;
  std::mutex mutex_;
  // While this is set, the mutex guards what follows. Otherwise that is the publishing thread's.
  std::optional<uint64_t> published_frames_;
  std::shared_ptr<Feed> feed_;  // Of the last frame. Its last events outlast their Receiver.
  std::map<std::weak_ptr<Feed>, uint64_t, std::owner_less<>> next_events_;
  bool sends_headers_ = true;
  std::shared_ptr<const StreamContext> context_sent_;
  std::vector<SharedEvent> sticky_sent_;
};

}  // namespace cudaipc
