// SPDX-License-Identifier: LGPL-2.1-or-later
// The events that the elements exchange, and their payloads. docs/protocol.md lists them.
#pragma once

#include <gst/gst.h>

#include <optional>
#include <string_view>

#include "common/ref.h"
#include "stream/events.h"
#include "translate/omissions.h"

namespace cudaipc::gst {

struct StreamStartEvent {
  static constexpr std::string_view key = stream_start_key;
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
  static constexpr std::string_view key = wire::segment_key;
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

// GStreamer's macros for these mix two enumerations, which C++20 frowns on.
inline bool is_sticky(const GstEvent* event) {
  return (gst_event_type_get_flags(event->type) & GST_EVENT_TYPE_STICKY) != 0;
}

inline bool is_serialized(const GstEvent* event) {
  return (gst_event_type_get_flags(event->type) & GST_EVENT_TYPE_SERIALIZED) != 0;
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
