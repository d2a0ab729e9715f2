// SPDX-License-Identifier: LGPL-2.1-or-later
// The events that a program without GStreamer looks inside. docs/protocol.md lists them all.
#pragma once

#include "wire/messages.h"

namespace cudaipc {

using wire::event_of;

inline constexpr std::string_view stream_start_key = "stream-start";
inline constexpr std::string_view stream_tags_key = "tags/stream";
inline constexpr std::string_view stream_toc_key = "toc/current";

struct LatencyEvent {
  static constexpr std::string_view key = "latency";
  static constexpr bool sticky = true;
  uint64_t latency = 0;  // How long after its clock time a frame is sent.
  bool paced = true;     // Frames are sent in step with the clock.

  static void fields(auto& self, auto& io) { io(self.latency, self.paced); }
  bool operator==(const LatencyEvent&) const = default;
};

struct GapEvent {
  static constexpr std::string_view key = "gap";
  static constexpr bool sticky = false;
  uint64_t timestamp = 0;
  uint64_t duration = wire::none;
  int64_t clock_time = wire::no_clock_time;
  uint32_t flags = 0;

  static void fields(auto& self, auto& io) {
    io(self.timestamp, self.duration, self.clock_time, self.flags);
  }
};

struct HeadersEvent {
  static constexpr std::string_view key = "headers";
  static constexpr bool sticky = true;
  std::vector<wire::Bytes> headers;

  static void fields(auto& self, auto& io) { io(self.headers); }
};

}  // namespace cudaipc
