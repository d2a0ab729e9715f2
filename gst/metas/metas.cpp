// SPDX-License-Identifier: LGPL-2.1-or-later
#include "metas/metas.h"

#include <gst/video/video.h>

#include <algorithm>

#include "metas/codec.h"
#include "metas/labels.h"

namespace cudaipc::gst {
namespace {

struct Record {
  uint8_t kind = 0;
  std::string_view name;  // For the warning of a consumer that cannot rebuild it.
  wire::ByteView body;

  static void fields(auto& self, auto& io) { io(self.kind, self.name, self.body); }
};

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
  // A parent buffer only keeps memory alive, as the consumer's hold does.
  bool is_parent_buffer;
  bool is_video;
};

// Asking every codec would run code of half a dozen libraries on each frame.
[[gnu::hot]] MetaType type_of(const GstMeta* meta) {
  thread_local std::vector<MetaType> met;
  if (const auto known = std::ranges::find(met, meta->info, &MetaType::info); known != met.end())
    return *known;
  return met.emplace_back(
      MetaType{meta->info, find_codec([&](const auto& c) { return c.handles(meta); }),
               g_type_name(meta->info->type), meta->info->api == GST_PARENT_BUFFER_META_API_TYPE,
               meta->info->api == GST_VIDEO_META_API_TYPE});
}

}  // namespace

[[gnu::hot]] void encode_metas(GstBuffer* buffer, wire::Frame& frame, Omissions& omissions) {
  frame.metas.clear();
  frame.regions.clear();
  wire::Bytes body;
  gpointer state = nullptr;
  while (GstMeta* meta = gst_buffer_iterate_meta(buffer, &state)) {
    const MetaType type = type_of(meta);
    const bool is_layout = type.is_video && frame.layout.plane_count > 0;
    if (is_layout ? !video_flags_codec.handles(meta) : type.is_parent_buffer)
      continue;
    const MetaCodec* codec = is_layout ? &video_flags_codec : type.codec;
    body.clear();
    MetaOutput out{buffer, wire::Writer(body), frame.regions, {}};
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
}

[[gnu::hot]] void decode_metas(const FrameMetas& frame, GstBuffer* buffer, Omissions& omissions) {
  if (frame.metas.empty() && frame.regions.empty())
    return;
  const size_t refused = labels_refused();
  // A producer without GStreamer sends regions alone. Otherwise they repeat the metas.
  if (frame.metas.empty())
    add_regions(frame.regions, buffer);
  for (wire::Reader records(frame.metas); !records.done();) {
    const auto record = records.next<Record>();
    const MetaCodec* codec = record.kind == video_flags_codec.kind
                                 ? &video_flags_codec
                                 : find_codec([&](const auto& c) { return c.kind == record.kind; });
    wire::Reader body(record.body);
    if (!codec || !codec->decode(buffer, body))
      omissions.note("meta", record.name, is_unknown_here);
  }
  if (labels_refused() != refused) {
    omissions.note("label", "(any new one)",
                   "this process has taken 65,536 different ones, which it can never free; they "
                   "arrive as 'unknown', so put text that varies in a custom meta");
  }
}

std::array<uint32_t, 2> crop_origin(wire::ByteView metas) {
  for (wire::Reader records(metas); !records.done();) {
    if (const auto record = records.next<Record>(); record.kind == crop_kind)
      return wire::unpack<std::array<uint32_t, 2>>(record.body);
  }
  return {};
}

}  // namespace cudaipc::gst
