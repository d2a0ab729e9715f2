// SPDX-License-Identifier: LGPL-2.1-or-later
#include "translate/events.h"

#include <gst/video/video.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "common/report.h"
#include "translate/fields.h"
#include "translate/tags.h"
#include "translate/toc.h"

namespace cudaipc::gst {
namespace {

constexpr std::string_view global_tags_key = "tags/global";
constexpr std::string_view global_toc_key = "toc/global";
constexpr std::string_view custom_prefix = "custom/";

// A custom event's kind on the wire is its place here.
constexpr std::array custom_types{GST_EVENT_CUSTOM_DOWNSTREAM,
                                  GST_EVENT_CUSTOM_DOWNSTREAM_STICKY,
                                  GST_EVENT_CUSTOM_DOWNSTREAM_OOB,
                                  GST_EVENT_CUSTOM_UPSTREAM,
                                  GST_EVENT_CUSTOM_BOTH,
                                  GST_EVENT_CUSTOM_BOTH_OOB,
                                  GST_EVENT_PROTECTION};

struct Custom {
  uint8_t kind = 0;
  wire::ByteView structure;

  static void fields(auto& self, auto& io) { io(self.kind, self.structure); }
};

Ref<GstEvent> tags_from(const wire::Event& event, Omissions& omissions) {
  Ref<GstTagList> tags = decode_tags(event.payload, omissions);
  const bool is_global = event.key == global_tags_key;
  gst_tag_list_set_scope(tags.get(), is_global ? GST_TAG_SCOPE_GLOBAL : GST_TAG_SCOPE_STREAM);
  return adopt(gst_event_new_tag(tags.release()));
}

Ref<GstEvent> custom_from(const wire::Event& event) {
  const auto custom = wire::unpack<Custom>(event.payload);
  Ref<GstStructure> structure = decode_structure(custom.structure);
  if (!structure || custom.kind >= custom_types.size())
    return nullptr;
  return adopt(gst_event_new_custom(custom_types.at(custom.kind), structure.release()));
}

std::optional<wire::Event> encode(GstEvent* event, Omissions& omissions) {
  if (GST_EVENT_TYPE(event) == GST_EVENT_TAG) {
    GstTagList* tags = nullptr;
    gst_event_parse_tag(event, &tags);
    const bool is_global = gst_tag_list_get_scope(tags) == GST_TAG_SCOPE_GLOBAL;
    return wire::Event{std::string(is_global ? global_tags_key : stream_tags_key), true,
                       encode_tags(tags, omissions)};
  }
  if (GST_EVENT_TYPE(event) == GST_EVENT_TOC) {
    GstToc* toc = nullptr;
    gst_event_parse_toc(event, &toc, nullptr);
    const bool is_global = gst_toc_get_scope(toc) == GST_TOC_SCOPE_GLOBAL;
    gst_toc_unref(toc);
    return wire::Event{std::string(is_global ? global_toc_key : stream_toc_key), true,
                       encode_toc(event, omissions)};
  }

  const auto* type = std::ranges::find(custom_types, GST_EVENT_TYPE(event));
  const GstStructure* structure = gst_event_get_structure(event);
  if (type == custom_types.end() || !structure)
    return std::nullopt;
  const std::optional<wire::Bytes> encoded = encode_structure(structure);
  if (!encoded) {
    omissions.note("event", gst_structure_get_name(structure), is_local);
    return std::nullopt;
  }
  return wire::Event{
      cat(custom_prefix, gst_structure_get_name(structure)).substr(0, wire::max_name_size),
      is_sticky(event),
      wire::pack(Custom{static_cast<uint8_t>(type - custom_types.begin()), *encoded})};
}

}  // namespace

StreamStartEvent StreamStartEvent::from(GstEvent* event, uint64_t serial) {
  const char* id = nullptr;
  guint group = GST_GROUP_ID_INVALID;
  GstStreamFlags flags = GST_STREAM_FLAG_NONE;
  gst_event_parse_stream_start(event, &id);
  gst_event_parse_group_id(event, &group);
  gst_event_parse_stream_flags(event, &flags);
  return {serial, id ? id : "", group, flags};
}

Ref<GstEvent> StreamStartEvent::build() const {
  constexpr uint32_t known_flags =
      GST_STREAM_FLAG_SPARSE | GST_STREAM_FLAG_SELECT | GST_STREAM_FLAG_UNSELECT;
  Ref<GstEvent> event(
      gst_event_new_stream_start(take_string(g_utf8_make_valid(id.c_str(), -1)).c_str()));
  if (group != GST_GROUP_ID_INVALID)
    gst_event_set_group_id(event.get(), group);
  gst_event_set_stream_flags(event.get(), static_cast<GstStreamFlags>(flags & known_flags));
  return event;
}

void SegmentEvent::check() const {
  const auto is_rate = [](double rate) { return std::isnormal(rate); };
  const auto format = std::bit_cast<uint32_t>(segment.format);
  if (!is_rate(segment.rate) || !is_rate(segment.applied_rate) || format == GST_FORMAT_UNDEFINED ||
      format > GST_FORMAT_PERCENT || segment.start > segment.stop ||
      (segment.rate < 0 && segment.stop == wire::none && segment.duration == wire::none))
    throw Error(Errc::protocol, "an invalid segment");
}

std::optional<wire::Event> to_wire(GstEvent* event, Omissions& omissions) {
  std::optional<wire::Event> message = encode(event, omissions);
  if (!message || message->payload.size() <= wire::max_metadata_size)
    return message;
  omissions.note("event", message->key, is_too_large);
  return std::nullopt;
}

Ref<GstEvent> from_wire(const wire::Event& event, GstEventTypeFlags direction,
                        Omissions& omissions) {
  Ref<GstEvent> built;
  if (event.key.starts_with(custom_prefix))
    built = custom_from(event);
  else if (direction != GST_EVENT_TYPE_DOWNSTREAM)
    built = nullptr;
  else if (event.key == stream_tags_key || event.key == global_tags_key)
    built = tags_from(event, omissions);
  else if (event.key == stream_toc_key)
    built = decode_toc(event.payload, GST_TOC_SCOPE_CURRENT, omissions);
  else if (event.key == global_toc_key)
    built = decode_toc(event.payload, GST_TOC_SCOPE_GLOBAL, omissions);
  if (built && (gst_event_type_get_flags(GST_EVENT_TYPE(built.get())) & direction))
    return built;
  omissions.note("event", event.key, is_unknown_here);
  return nullptr;
}

Ref<GstEvent> shift_key_unit_request(Ref<GstEvent> event, GstClockTimeDiff shift) {
  GstClockTime time = GST_CLOCK_TIME_NONE;
  if (shift == 0 || !gst_video_event_is_force_key_unit(event.get()) ||
      !gst_structure_get_clock_time(gst_event_get_structure(event.get()), "running-time", &time) ||
      time > G_MAXINT64 / 2)
    return event;
  event = adopt(gst_event_make_writable(event.release()));
  const auto moved = std::max<GstClockTimeDiff>(static_cast<GstClockTimeDiff>(time) + shift, 0);
  gst_structure_set(gst_event_writable_structure(event.get()), "running-time", GST_TYPE_CLOCK_TIME,
                    static_cast<GstClockTime>(moved), nullptr);
  return event;
}

}  // namespace cudaipc::gst
