// SPDX-License-Identifier: LGPL-2.1-or-later
// What a consumer must know before an output's frames make sense to it. Plain data.
#pragma once

#include <algorithm>
#include <optional>
#include <span>

#include "producer/outgoing.h"

namespace cudaipc {

class StreamState {
 public:
  static constexpr size_t max_sticky_events = 256;

  // Each change gets a new one.
  using Revision = uint64_t;

  struct Sticky {
    wire::Event event;
    Revision revision;
  };

  // Null before the first.
  const wire::Stream* stream() const { return stream_ ? &*stream_ : nullptr; }
  Revision stream_revision() const { return stream_revision_; }
  Revision revision() const { return last_revision_; }
  // The newest of each key, in the order in which the keys first came.
  std::span<const Sticky> sticky_events() const { return sticky_events_; }

  // False if it is the same as before.
  bool set_stream(const wire::Stream& stream) {
    if (stream_ == stream)
      return false;
    stream_ = stream;
    stream_revision_ = ++last_revision_;
    return true;
  }

  // False if there is no room for another key.
  bool keep(const wire::Event& event) {
    const auto same = std::ranges::find_if(
        sticky_events_, [&](const Sticky& sticky) { return sticky.event.key == event.key; });
    if (same != sticky_events_.end())
      *same = {event, ++last_revision_};
    else if (sticky_events_.size() < max_sticky_events)
      sticky_events_.push_back({event, ++last_revision_});
    else
      return false;
    return true;
  }

  void forget(std::string_view key_prefix) {
    ++last_revision_;
    std::erase_if(sticky_events_,
                  [&](const Sticky& sticky) { return sticky.event.key.starts_with(key_prefix); });
  }

  // While it is kept for joiners, or a consumer has put it off.
  std::shared_ptr<KeptFrame> newest;
  bool newest_is_for_joiners = false;

 private:
  std::optional<wire::Stream> stream_;
  Revision stream_revision_ = 0;
  std::vector<Sticky> sticky_events_;
  Revision last_revision_ = 0;
};

}  // namespace cudaipc
