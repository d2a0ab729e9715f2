// SPDX-License-Identifier: LGPL-2.1-or-later
#include "metas/metas.h"

#include <gst/video/video.h>

#include <algorithm>

#include "metas/codec.h"
#include "metas/labels.h"
#include "metas/lineage.h"
#include "metas/regions.h"
#include "translate/fields.h"
#include "wire/meta_records.h"

namespace cudaipc::gst {
namespace {

using Record = wire::MetaRecord;

const std::vector<MetaCodec>& codecs() {
  static const auto& all = *[] {
    auto* list = new std::vector<MetaCodec>{custom_codec, video_layout_codec};
    for (const auto part : {video_codecs(), analytics_codecs(), audio_codecs(), overlay_codecs(),
                            network_codecs(), core_codecs()})
      list->insert(list->end(), part.begin(), part.end());
    return list;
  }();
  return all;
}

template <class Test>
const MetaCodec* find_codec(const Test& test) {
  const auto found = std::ranges::find_if(codecs(), test);
  return found == codecs().end() ? nullptr : &*found;
}

struct MetaType {
  const GstMetaInfo* info;
  const MetaCodec* codec;  // Null if there is none.
  std::string_view name;
  // A parent buffer only keeps memory alive, as the consumer's hold does, and a lineage is the
  // sink's own.
  bool stays_here;
  bool is_video;
  bool holds_tensors;
  bool is_of_regions;
};

// Asking every codec would run code of half a dozen libraries on each frame.
[[gnu::hot]] MetaType type_of(const GstMeta* meta) {
  thread_local std::vector<MetaType> met;
  if (const auto known = std::ranges::find(met, meta->info, &MetaType::info); known != met.end())
    return *known;
  return met.emplace_back(MetaType{
      meta->info, find_codec([&](const auto& c) { return c.handles(meta); }),
      g_type_name(meta->info->type),
      meta->info->api == GST_PARENT_BUFFER_META_API_TYPE ||
          meta->info == OwnMeta<LineageMeta>::info(),
      meta->info->api == GST_VIDEO_META_API_TYPE, holds_tensors(meta), is_of_regions(meta)});
}

[[gnu::hot]] bool has_packed_fields(GstBuffer* buffer, const Record& record) {
  if (record.body.size() < most_fields)
    return false;
  GstCustomMeta* meta =
      gst_buffer_get_custom_meta(buffer, wire::unpack<std::string>(record.body).c_str());
  return meta && gst_structure_has_field(gst_custom_meta_get_structure(meta), packed_fields_name);
}

}  // namespace

[[gnu::hot]] BufferTensors encode_metas(GstBuffer* buffer, wire::Frame& frame, const Path& path,
                                        Omissions& omissions) {
  frame.metas.clear();
  // First, since a mask can do without a tensor.
  BufferTensors tensors;
  bool has_regions = false;
  for (gpointer state = nullptr; GstMeta* meta = gst_buffer_iterate_meta(buffer, &state);) {
    const MetaType type = type_of(meta);
    has_regions |= type.is_of_regions || (type.codec && type.codec->kind == Record::analytics_kind);
    if (type.holds_tensors)
      collect_tensors(meta, tensors, omissions);
  }
  FoundRegions found = has_regions ? find_regions(buffer, path, omissions) : FoundRegions();
  frame.regions = std::move(found.regions);
  wire::Bytes body;
  gpointer state = nullptr;
  while (GstMeta* meta = gst_buffer_iterate_meta(buffer, &state)) {
    const MetaType type = type_of(meta);
    const bool is_layout = type.is_video && frame.layout.plane_count > 0;
    if (is_layout ? !video_flags_codec.handles(meta)
                  : type.stays_here || type.holds_tensors || type.is_of_regions)
      continue;
    const MetaCodec* codec = is_layout ? &video_flags_codec : type.codec;
    body.clear();
    MetaOutput out{buffer, wire::Writer(body), found.of_detections, tensors, {}};
    if (!codec)
      omissions.note("meta", type.name, "it has no serialize function");
    else if (!codec->encode(meta, out))
      omissions.note("meta", type.name,
                     "its content is invalid, too large, or local to this process");
    else if (codec->is_bulky &&
             frame.metas.size() + body.size() > wire::max_metadata_size - wire::mebibyte)
      omissions.note("meta", type.name, is_too_large);
    else
      wire::Writer{frame.metas}(Record{codec->kind, type.name, body});
    for (const std::string& part : out.left_out)
      omissions.note("meta", part, is_local);
  }
  return tensors;
}

[[gnu::hot]] void decode_metas(FrameMetas frame, GstBuffer* buffer, Omissions& omissions) {
  const bool has_tensors = !frame.tensors.empty();
  if (frame.metas.empty() && frame.regions.empty() && !has_tensors)
    return;
  const size_t refused = labels_refused();
  if (has_tensors)
    carry_tensors(buffer, std::move(frame.tensors));
  std::vector<wire::ByteView> graphs;
  for (wire::Reader records(frame.metas); !records.done();) {
    const auto record = records.next<Record>();
    if (record.kind == Record::analytics_kind) {
      graphs.push_back(record.body);
      continue;
    }
    const MetaCodec* codec = record.kind == video_flags_codec.kind
                                 ? &video_flags_codec
                                 : find_codec([&](const auto& c) { return c.kind == record.kind; });
    wire::Reader body(record.body);
    if (!codec || !codec->decode(buffer, body))
      omissions.note("meta", record.name, is_unknown_here);
    else if (codec->kind == Record::custom_kind && has_packed_fields(buffer, record))
      omissions.note(
          "fields of the meta", record.name,
          "it has over 10,000, and the elements see the rest as one field, which a sink unpacks");
  }
  if (has_tensors || !frame.regions.empty() || !graphs.empty())
    show_regions(std::move(frame.regions), graphs, buffer, omissions);
  if (has_tensors)
    show_tensors(buffer);
  if (labels_refused() != refused) {
    omissions.note("label", "(any new one)",
                   "this process has taken 65,536 different ones, which it can never free; they "
                   "arrive as 'unknown', so put text that varies in a custom meta");
  }
}

}  // namespace cudaipc::gst
