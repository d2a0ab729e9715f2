// SPDX-License-Identifier: LGPL-2.1-or-later
#include "translate/toc.h"

#include "translate/tags.h"

namespace cudaipc::gst {
namespace {

// GStreamer copies and frees entries by recursion.
constexpr uint32_t deepest = 256;
// GStreamer walks a whole list to add one entry, so many more would take minutes.
constexpr size_t most_entries = 16384;

struct Entry {
  uint32_t depth = 0;  // Its parent is the last entry before it that is one less deep.
  int32_t type = 0;
  std::string uid;
  int64_t start = -1;
  int64_t stop = -1;
  uint32_t loop = 0;
  int32_t repeats = 0;
  wire::Bytes tags;  // Empty for none.

  static void fields(auto& self, auto& io) {
    io(self.depth, self.type, self.uid, self.start, self.stop, self.loop, self.repeats, self.tags);
  }
};

struct Toc {
  bool is_update = false;
  wire::Bytes tags;
  std::vector<Entry> entries;

  static void fields(auto& self, auto& io) { io(self.is_update, self.tags, self.entries); }
};

wire::Bytes tags_if_any(const GstTagList* tags, Omissions& omissions) {
  return tags ? encode_tags(tags, omissions) : wire::Bytes();
}

void flatten(const GList* items, uint32_t depth, Toc& toc, Omissions& omissions) {
  for (; items; items = items->next) {
    const auto* from = static_cast<const GstTocEntry*>(items->data);
    Entry entry{.depth = depth,
                .type = gst_toc_entry_get_entry_type(from),
                .uid = gst_toc_entry_get_uid(from),
                .tags = tags_if_any(gst_toc_entry_get_tags(from), omissions)};
    GstTocLoopType loop{};
    gst_toc_entry_get_start_stop_times(from, &entry.start, &entry.stop);
    gst_toc_entry_get_loop(from, &loop, &entry.repeats);
    entry.loop = loop;
    toc.entries.push_back(std::move(entry));
    flatten(gst_toc_entry_get_sub_entries(from), depth + 1, toc, omissions);
  }
}

}  // namespace

wire::Bytes encode_toc(GstEvent* event, Omissions& omissions) {
  GstToc* from = nullptr;
  gboolean is_update = FALSE;
  gst_event_parse_toc(event, &from, &is_update);
  const Ref<GstMiniObject> owner(GST_MINI_OBJECT_CAST(from));
  Toc toc{is_update != FALSE, tags_if_any(gst_toc_get_tags(from), omissions), {}};
  flatten(gst_toc_get_entries(from), 0, toc, omissions);
  return wire::pack(toc);
}

Ref<GstEvent> decode_toc(wire::ByteView payload, GstTocScope scope, Omissions& omissions) {
  const auto from = wire::unpack<Toc>(payload);
  if (from.entries.size() > most_entries)
    return nullptr;
  GstToc* toc = gst_toc_new(scope);
  const Ref<GstMiniObject> owner(GST_MINI_OBJECT_CAST(toc));
  const auto tags_in = [&](const wire::Bytes& tags) {
    return tags.empty() ? nullptr : decode_tags(tags, omissions).release();
  };
  gst_toc_set_tags(toc, tags_in(from.tags));

  std::vector<GstTocEntry*> parents;
  for (const Entry& entry : from.entries) {
    if (entry.depth > std::min<size_t>(parents.size(), deepest) ||
        entry.type < GST_TOC_ENTRY_TYPE_ANGLE || entry.type > GST_TOC_ENTRY_TYPE_CHAPTER ||
        entry.loop > GST_TOC_LOOP_PING_PONG)
      return nullptr;
    parents.resize(entry.depth);
    GstTocEntry* made =
        gst_toc_entry_new(static_cast<GstTocEntryType>(entry.type), entry.uid.c_str());
    if (parents.empty())
      gst_toc_append_entry(toc, made);
    else
      gst_toc_entry_append_sub_entry(parents.back(), made);
    parents.push_back(made);
    gst_toc_entry_set_start_stop_times(made, entry.start, entry.stop);
    gst_toc_entry_set_loop(made, static_cast<GstTocLoopType>(entry.loop), entry.repeats);
    gst_toc_entry_set_tags(made, tags_in(entry.tags));
  }
  return adopt(gst_event_new_toc(toc, from.is_update));
}

}  // namespace cudaipc::gst
