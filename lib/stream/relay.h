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
  Outcome before_frame(const Lineage& lineage, bool is_alike, Time deadline);
  void after_frame(const Lineage& lineage);
  // Sends what has come since the last frame, and then no more.
  void finish();
  void stop();

  void note_event() noexcept override;

 private:
  Outcome send_events(const std::shared_ptr<Feed>& feed, uint64_t until_frames, Time deadline);
  Outcome send_sticky(const std::shared_ptr<const StreamContext>& context, Time deadline);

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
