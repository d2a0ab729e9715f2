// SPDX-License-Identifier: LGPL-2.1-or-later
#include "stream/relay.h"

namespace cudaipc {

[[gnu::hot]] Relay::Outcome Relay::before_frame(const Lineage& lineage, bool is_alike,
                                                Time deadline) {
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

[[gnu::hot]] void Relay::after_frame(const Lineage& lineage) {
  {
    const std::lock_guard lock(mutex_);
    published_frames_ = lineage.frames;
  }
  note_event();
}

void Relay::finish() {
  stop();
  for (const auto& [feed, next] : next_events_) {
    if (const std::shared_ptr<Feed> alive = feed.lock())
      send_events(alive, UINT64_MAX, never);
  }
}

[[gnu::hot]] void Relay::stop() {
  const std::lock_guard lock(mutex_);
  published_frames_.reset();
}

[[gnu::hot]] void Relay::note_event() noexcept try {
  const std::lock_guard lock(mutex_);
  // What finds no room stays in the feed, for the next frame or the end.
  if (published_frames_)
    send_events(feed_, *published_frames_, Time());
} catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
  // The publishing thread meets the same failure when it sends that event.
}

// Those that came when at most so many frames had been received.
[[gnu::hot]] Relay::Outcome Relay::send_events(const std::shared_ptr<Feed>& feed,
                                               uint64_t until_frames, Time deadline) {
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
[[gnu::hot]] Relay::Outcome Relay::send_sticky(const std::shared_ptr<const StreamContext>& context,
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

}  // namespace cudaipc
