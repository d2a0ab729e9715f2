// SPDX-License-Identifier: LGPL-2.1-or-later
#include "translate/tags.h"

#include <atomic>
#include <map>

#include "translate/bytes.h"
#include "translate/structures.h"
#include "wire/limits.h"

namespace cudaipc::gst {
namespace {

// A picture or another sample that is too large to go as text, which doubles its size.
struct Attachment {
  std::string tag;
  std::string caps;  // These two are empty if it has none.
  std::string info;
  wire::Bytes bytes;

  static void fields(auto& self, auto& io) { io(self.tag, self.caps, self.info, self.bytes); }
};

struct Payload {
  std::string text;
  std::vector<Attachment> attachments;

  static void fields(auto& self, auto& io) { io(self.text, self.attachments); }
};

std::vector<const GValue*> values_of(const GstTagList* tags, const char* tag) {
  std::vector<const GValue*> values(gst_tag_list_get_tag_size(tags, tag));
  for (guint i = 0; i < values.size(); ++i)
    values[i] = gst_tag_list_get_value_index(tags, tag, i);
  return values;
}

GstBuffer* buffer_in(const GValue* value) {
  GstSample* sample = GST_VALUE_HOLDS_SAMPLE(value) ? gst_value_get_sample(value) : nullptr;
  return sample ? gst_sample_get_buffer(sample) : nullptr;
}

size_t size_of(const GValue* value) {
  if (GstBuffer* buffer = buffer_in(value))
    return gst_buffer_get_size(buffer);
  return G_VALUE_HOLDS_STRING(value) ? strlen(g_value_get_string(value)) : 0;
}

Attachment attachment_of(const char* tag, const GValue* value) {
  GstSample* sample = gst_value_get_sample(value);
  const GstCaps* caps = gst_sample_get_caps(sample);
  const GstStructure* info = gst_sample_get_info(sample);
  return {tag, caps ? take_string(gst_caps_to_string(caps)) : "",
          info ? to_text(info).value_or("") : "", bytes_of(buffer_in(value))};
}

wire::Bytes pack(const GstTagList* tags) {
  Payload payload;
  const Ref<GstTagList> rest(gst_tag_list_copy(tags));
  for (int i = 0; i < gst_tag_list_n_tags(tags); ++i) {
    const char* tag = gst_tag_list_nth_tag_name(tags, i);
    const std::vector<const GValue*> values = values_of(tags, tag);
    if (!std::ranges::all_of(values, buffer_in))
      continue;
    for (const GValue* value : values)
      payload.attachments.push_back(attachment_of(tag, value));
    gst_tag_list_remove_tag(rest.get(), tag);
  }
  payload.text = take_string(gst_tag_list_to_string(rest.get()));
  return wire::pack(payload);
}

// Parsers register tags of their own, and downstream warns of any that it cannot look up. A
// registration is for ever, hence the limit.
bool ensure_tag(const char* tag, GType type) {
  static std::atomic<int> room{1024};
  if (!gst_tag_exists(tag) && strlen(tag) <= wire::max_name_size && room > 0 && room-- > 0)
    gst_tag_register(tag, GST_TAG_FLAG_META, type, tag, tag, gst_tag_merge_use_first);
  return gst_tag_exists(tag) && gst_tag_get_type(tag) == type;
}

void add(GstTagList* tags, const char* tag, const GValue* value, Omissions& omissions) {
  const char* text = G_VALUE_HOLDS_STRING(value) ? g_value_get_string(value) : "not text";
  if (text && *text && !GST_VALUE_HOLDS_LIST(value) && ensure_tag(tag, G_VALUE_TYPE(value)))
    gst_tag_list_add_value(tags, GST_TAG_MERGE_APPEND, tag, value);
  else
    omissions.note("tag", tag, is_unknown_here);
}

}  // namespace

wire::Bytes encode_tags(const GstTagList* tags, Omissions& omissions) {
  const Ref<GstTagList> kept(gst_tag_list_copy(tags));
  std::multimap<size_t, const char*> by_size;
  size_t total = 0;
  for (int i = 0; i < gst_tag_list_n_tags(tags); ++i) {
    const char* tag = gst_tag_list_nth_tag_name(tags, i);
    const std::vector<const GValue*> values = values_of(tags, tag);
    if (!std::ranges::all_of(values, can_cross)) {
      omissions.note("tag", tag, is_local);
      gst_tag_list_remove_tag(kept.get(), tag);
      continue;
    }
    size_t size = 0;
    for (const GValue* value : values)
      size += size_of(value);
    by_size.emplace(size, tag);
    total += size;
  }

  for (auto largest = by_size.rbegin();; ++largest) {
    if (total <= wire::max_metadata_size) {
      wire::Bytes payload = pack(kept.get());
      if (payload.size() <= wire::max_metadata_size)
        return payload;
    }
    omissions.note("tag", largest->second, is_too_large);
    gst_tag_list_remove_tag(kept.get(), largest->second);
    total -= largest->first;
  }
}

Ref<GstTagList> decode_tags(wire::ByteView payload, Omissions& omissions) {
  const auto [text, attachments] = wire::unpack<Payload>(payload);
  const Ref<GstStructure> fields = parse_structure(text);
  if (!fields)
    return nullptr;
  Ref<GstTagList> tags(gst_tag_list_new_empty());
  for (int i = 0; i < gst_structure_n_fields(fields.get()); ++i) {
    const char* tag = gst_structure_nth_field_name(fields.get(), i);
    const GValue* value = gst_structure_get_value(fields.get(), tag);
    if (!GST_VALUE_HOLDS_LIST(value)) {
      add(tags.get(), tag, value, omissions);
      continue;
    }
    for (guint j = 0; j < gst_value_list_get_size(value); ++j)
      add(tags.get(), tag, gst_value_list_get_value(value, j), omissions);
  }
  for (const Attachment& attachment : attachments) {
    const Ref<GstCaps> caps = attachment.caps.empty() ? nullptr : parse_caps(attachment.caps);
    Ref<GstStructure> info = attachment.info.empty() ? nullptr : parse_structure(attachment.info);
    GValue value = G_VALUE_INIT;
    g_value_take_boxed(
        g_value_init(&value, GST_TYPE_SAMPLE),
        gst_sample_new(buffer_of(attachment.bytes).get(), caps.get(), nullptr, info.release()));
    add(tags.get(), attachment.tag.c_str(), &value, omissions);
    g_value_unset(&value);
  }
  return tags;
}

}  // namespace cudaipc::gst
