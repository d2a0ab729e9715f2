// SPDX-License-Identifier: LGPL-2.1-or-later
#include "translate/tags.h"

#include <atomic>

#include "translate/bytes.h"
#include "translate/fields.h"
#include "wire/limits.h"

namespace cudaipc::gst {
namespace {

// One value of a tag.
struct Item {
  std::string tag;
  wire::Bytes structure;  // With the field "value", or else a sample's "caps" and "info".
  wire::Bytes bytes;      // A sample's, which text would double in size.

  static void fields(auto& self, auto& io) { io(self.tag, self.structure, self.bytes); }
};

std::optional<Item> item_of(const char* tag, const GValue* value) {
  const Ref<GstStructure> holder(gst_structure_new_empty("tag"));
  GstSample* sample = GST_VALUE_HOLDS_SAMPLE(value) ? gst_value_get_sample(value) : nullptr;
  GstBuffer* buffer = sample ? gst_sample_get_buffer(sample) : nullptr;
  if (!buffer)
    gst_structure_set_value(holder.get(), "value", value);
  if (const GstCaps* caps = buffer ? gst_sample_get_caps(sample) : nullptr)
    gst_structure_set(holder.get(), "caps", GST_TYPE_CAPS, caps, nullptr);
  if (const GstStructure* info = buffer ? gst_sample_get_info(sample) : nullptr;
      info && encode_structure(info))
    gst_structure_set(holder.get(), "info", GST_TYPE_STRUCTURE, info, nullptr);
  std::optional<wire::Bytes> structure = encode_structure(holder.get());
  if (!structure)
    return std::nullopt;
  return Item{tag, std::move(*structure),
              buffer ? bytes_of(buffer, wire::max_metadata_size) : wire::Bytes()};
}

const GValue* value_in(GstStructure* holder, const Item& item) {
  if (!gst_structure_has_field(holder, "value")) {
    GstCaps* caps = nullptr;
    GstStructure* info = nullptr;
    gst_structure_get(holder, "caps", GST_TYPE_CAPS, &caps, nullptr);
    gst_structure_get(holder, "info", GST_TYPE_STRUCTURE, &info, nullptr);
    const Ref<GstSample> sample(
        gst_sample_new(buffer_of(item.bytes).get(), adopt(caps).get(), nullptr, info));
    gst_structure_set(holder, "value", GST_TYPE_SAMPLE, sample.get(), nullptr);
  }
  const GValue* value = gst_structure_get_value(holder, "value");
  const char* text = G_VALUE_HOLDS_STRING(value) ? g_value_get_string(value) : "not text";
  return text && *text && !GST_VALUE_HOLDS_LIST(value) ? value : nullptr;
}

// Parsers register tags of their own, and downstream warns of any that it cannot look up. A
// registration is for ever, hence the limit.
bool ensure_tag(const char* tag, GType type) {
  static std::atomic<int> room{1024};
  if (!gst_tag_exists(tag) && strlen(tag) <= wire::max_name_size && room > 0 && room-- > 0)
    gst_tag_register(tag, GST_TAG_FLAG_META, type, tag, tag, gst_tag_merge_use_first);
  return gst_tag_exists(tag) && gst_tag_get_type(tag) == type;
}

}  // namespace

wire::Bytes encode_tags(const GstTagList* tags, Omissions& omissions) {
  std::vector<Item> items;
  for (int i = 0; i < gst_tag_list_n_tags(tags); ++i) {
    const char* tag = gst_tag_list_nth_tag_name(tags, i);
    for (guint j = 0; j < gst_tag_list_get_tag_size(tags, tag); ++j) {
      if (std::optional<Item> item = item_of(tag, gst_tag_list_get_value_index(tags, tag, j)))
        items.push_back(std::move(*item));
      else
        omissions.note("tag", tag, is_local);
    }
  }
  while (wire::size_of(items) > wire::max_metadata_size) {
    const auto largest = std::ranges::max_element(items, {}, wire::size_of<Item>);
    omissions.note("tag", largest->tag, is_too_large);
    items.erase(largest);
  }
  return wire::pack(items);
}

Ref<GstTagList> decode_tags(wire::ByteView payload, Omissions& omissions) {
  Ref<GstTagList> tags(gst_tag_list_new_empty());
  for (const Item& item : wire::unpack<std::vector<Item>>(payload)) {
    const Ref<GstStructure> holder = decode_structure(item.structure);
    const GValue* value = holder ? value_in(holder.get(), item) : nullptr;
    if (value && ensure_tag(item.tag.c_str(), G_VALUE_TYPE(value)))
      gst_tag_list_add_value(tags.get(), GST_TAG_MERGE_APPEND, item.tag.c_str(), value);
    else
      omissions.note("tag", item.tag, is_unknown_here);
  }
  return tags;
}

}  // namespace cudaipc::gst
