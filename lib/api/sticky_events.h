// SPDX-License-Identifier: LGPL-2.1-or-later
// The stream state that a program without GStreamer passes on unread: segments, tags, and the
// headers that a late joiner needs.

#pragma once

#include <algorithm>
#include <cstring>
#include <memory>

#include "producer/stream_state.h"

namespace cudaipc::api {

// The newest of each key, in the order in which the keys first came. A frame shares the list that
// held when it was received.
using StickyEvents = std::vector<std::shared_ptr<const wire::Event>>;
using SharedEvents = std::shared_ptr<const StickyEvents>;

inline constexpr std::string_view headers_key = "headers";

// `events` may be null. `connection` counts the consumer's producers, from 1.
inline SharedEvents with_event(const SharedEvents& events, wire::Event event, uint64_t connection) {
  auto changed = std::make_shared<StickyEvents>(events ? *events : StickyEvents());
  if (event.key == "stream-start") {
    std::erase_if(*changed, [](const auto& old) {
      return old->key == "tags/stream" || old->key == "toc/current";
    });
  }
  // It starts with the flushes so far. To those behind us, a new producer is one more.
  if (uint64_t flushes = 0; event.key == "segment" && event.payload.size() >= sizeof flushes) {
    flushes = wire::unpack<uint64_t>(event.payload) + ((connection - 1) << 32U);
    std::memcpy(event.payload.data(), &flushes, sizeof flushes);
  }
  const auto same = std::ranges::find(*changed, event.key, &wire::Event::key);
  if (same != changed->end())
    *same = std::make_shared<wire::Event>(std::move(event));
  else if (changed->size() < StreamState::max_sticky_events)
    changed->push_back(std::make_shared<wire::Event>(std::move(event)));
  return changed;
}

}  // namespace cudaipc::api
