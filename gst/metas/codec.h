// SPDX-License-Identifier: LGPL-2.1-or-later
// How one kind of meta is written and read. docs/protocol.md has the encodings.
//
// They are our own, since gst_meta_serialize() lacks most metas in most versions. With them, peers
// built against different versions of GStreamer understand each other.
#pragma once

#include <gst/gst.h>

#include <span>
#include <string>
#include <vector>

#include "metas/analytics.h"
#include "metas/tensors.h"
#include "wire/meta_records.h"

namespace cudaipc::gst {

struct MetaOutput {
  GstBuffer* buffer;
  wire::Writer write;
  const RegionsOfDetections& regions;
  BufferTensors& tensors;
  std::vector<std::string> left_out;  // Names of parts that cannot cross.
};

struct MetaCodec {
  uint8_t kind;  // On the wire.
  // The answer is remembered for the meta's type, except that of video_flags_codec.
  bool (*handles)(const GstMeta* meta);
  // These return false if the meta cannot be written, or rebuilt in this process.
  bool (*encode)(GstMeta* meta, MetaOutput& out);
  bool (*decode)(GstBuffer* buffer, wire::Reader& read);  // Null for analytics.
  // It holds pictures. If they exceed a frame's metadata, it is left out and the frame goes on.
  bool is_bulky = false;
};

std::span<const MetaCodec> analytics_codecs();
std::span<const MetaCodec> audio_codecs();
std::span<const MetaCodec> network_codecs();
std::span<const MetaCodec> overlay_codecs();
std::span<const MetaCodec> video_codecs();
// These come last, since one of them takes any meta that can serialise itself.
std::span<const MetaCodec> core_codecs();

extern const MetaCodec custom_codec;
// What a GstVideoMeta says beyond a frame's layout. It is not among the video codecs.
extern const MetaCodec video_flags_codec;
// Video that crosses as opaque bytes.
extern const MetaCodec video_layout_codec;

template <GType (*api)()>
bool has_api(const GstMeta* meta) {
  return meta->info->api == api();
}

template <class Meta>
Meta& as(GstMeta* meta) {
  return *reinterpret_cast<Meta*>(meta);
}

}  // namespace cudaipc::gst
