// SPDX-License-Identifier: LGPL-2.1-or-later
// The events that the elements exchange, and their payloads. docs/protocol.md lists them.
#pragma once

#include <gst/gst.h>

#include <optional>
#include <string_view>

#include "common/ref.h"
#include "stream/omissions.h"
#include "wire/messages.h"

namespace cudaipc::gst {

struct StreamStartEvent {
  static constexpr std::string_view key = "stream-start";
  static constexpr bool sticky = true;
  uint64_t serial = 0;  // Counts the sink's streams, so that one which is sent again shows.
  std::string id;
  uint32_t group = GST_GROUP_ID_INVALID;
  uint32_t flags = 0;

  static void fields(auto& self, auto& io) { io(self.serial, self.id, self.group, self.flags); }
  static StreamStartEvent from(GstEvent* event, uint64_t serial);
  Ref<GstEvent> build() const;
};

struct SegmentEvent {
  static constexpr std::string_view key = "segment";
  static constexpr bool sticky = true;
  uint64_t flushes = 0;  // A change means that the producer's running time has started again.
  GstSegment segment{};
  uint64_t serial = 0;  // Counts the sink's segments, so that one which is sent again shows.

  static void fields(auto& self, auto& io) {
    auto& s = self.segment;
    io(self.flushes, s.format, s.flags, s.rate, s.applied_rate, s.base, s.offset, s.start, s.stop,
       s.time, s.position, s.duration, self.serial);
  }
  // Throws for a segment that GStreamer's arithmetic would trip over.
  void check() const;
};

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

inline constexpr std::string_view stream_tags_key = "tags/stream";
inline constexpr std::string_view stream_toc_key = "toc/current";

// GST_EVENT_IS_STICKY mixes two enumerations, which C++20 frowns on.
inline bool is_sticky(const GstEvent* event) {
  return (gst_event_type_get_flags(event->type) & GST_EVENT_TYPE_STICKY) != 0;
}

template <class Payload>
wire::Event to_wire(const Payload& payload) {
  return {std::string(Payload::key), Payload::sticky, wire::pack(payload)};
}

// Tags, tables of contents, protection and custom events. Nothing for other kinds, and for those
// that cannot cross.
std::optional<wire::Event> to_wire(GstEvent* event, Omissions& omissions);

// Null for an unknown key, or an event that cannot be rebuilt here or does not travel this way.
Ref<GstEvent> from_wire(const wire::Event& event, GstEventTypeFlags direction,
                        Omissions& omissions);

// Moves the running time of a force-key-unit event to the other pipeline's.
Ref<GstEvent> shift_key_unit_request(Ref<GstEvent> event, GstClockTimeDiff shift);

}  // namespace cudaipc::gst
