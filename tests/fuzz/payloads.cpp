// SPDX-License-Identifier: LGPL-2.1-or-later
// What the elements read inside messages: metas, events and caps, and in buffers: MP4 boxes. The
// first byte says which.

#include <gst/audio/audio.h>
#include <gst/rtp/rtp.h>
#include <gst/video/video.h>

#include "common/report.h"
#include "fuzz/corpus.h"
#include "metas/metas.h"
#include "stream/app_meta.h"
#include "translate/bytes.h"
#include "translate/events.h"
#include "translate/fields.h"
#include "translate/mp4_fragments.h"
#include "translate/picture.h"
#include "translate/structures.h"
#include "wire/colorimetry.h"

using namespace cudaipc;
using namespace cudaipc::gst;

namespace {

enum Kind : uint8_t { metas, event, caps, mp4, structure, plain_metas };

Omissions omissions([](const std::string&, Origin) {});

wire::Bytes seed(Kind kind, wire::Bytes bytes) {
  bytes.insert(bytes.begin(), kind);
  return bytes;
}

void add_a_field(wire::Bytes& metas) {
  add_app_meta(
      wire::pack(wire::Field{wire::bytes_in("a b"), wire::Field::Type::json, wire::bytes_in("[]")}),
      metas);
}

wire::Bytes some_metas() {
  const Ref<GstBuffer> buffer(gst_buffer_new_allocate(nullptr, 4096, nullptr));
  gst_video_region_of_interest_meta_add_param(
      gst_buffer_add_video_region_of_interest_meta(buffer.get(), "face", 1, 2, 3, 4),
      gst_structure_from_string("detection,confidence=0.5", nullptr));
  gst_buffer_add_video_crop_meta(buffer.get());
  gst_buffer_add_video_meta(buffer.get(), {}, GST_VIDEO_FORMAT_NV12, 16, 16);
  gst_buffer_add_video_time_code_meta_full(buffer.get(), 25, 1, nullptr, {}, 1, 2, 3, 4, 0);
  gst_buffer_add_video_caption_meta(buffer.get(), GST_VIDEO_CAPTION_TYPE_CEA708_RAW,
                                    wire::Bytes(3).data(), 3);
  gst_buffer_add_reference_timestamp_meta(buffer.get(), parse_caps("timestamp/x-ntp").get(), 1, 2);
  gst_buffer_add_audio_clipping_meta(buffer.get(), GST_FORMAT_TIME, 1, 2);
  gst_buffer_add_video_bar_meta(buffer.get(), 0, TRUE, 1, 2);
  gst_buffer_add_video_codec_alpha_meta(buffer.get(), gst_buffer_new());
  gst_buffer_add_rtp_source_meta(buffer.get(), nullptr, nullptr, 0);
  wire::Frame frame;
  encode_metas(buffer.get(), frame, {}, omissions);
  add_a_field(frame.metas);
  return frame.metas;
}

// A frame with one region and one mask of an application's.
Ref<GstBuffer> buffer_with(wire::ByteView metas) {
  FrameMetas frame{.regions = {{.id = 1, .identity = 1}}, .metas = {metas.begin(), metas.end()}};
  frame.tensors.push_back({{.name = "mask", .shape = {2, 2}}, buffer_of(wire::Bytes(4))});
  Ref<GstBuffer> buffer(gst_buffer_new_allocate(nullptr, 4096, nullptr));
  decode_metas(std::move(frame), buffer.get(), omissions);
  return buffer;
}

wire::Bytes analytics_metas() {
  wire::Frame frame;
  encode_metas(buffer_with({}).get(), frame, {}, omissions);
  return frame.metas;
}

}  // namespace

// GStreamer's parsers leak on some malformed text, and its quarks and types are for ever.
extern "C" const char* __asan_default_options() {
  return "detect_leaks=0";
}

extern "C" int LLVMFuzzerInitialize(const int* argc, char*** argv) {
  gst_init(nullptr, nullptr);
  GST_DEBUG_CATEGORY_INIT(cudaipc_debug, "cudaipc", 0, "");
  g_log_set_default_handler([](const char*, GLogLevelFlags, const char*, gpointer) {}, nullptr);
  const Ref<GstEvent> custom(
      gst_event_new_custom(GST_EVENT_CUSTOM_DOWNSTREAM, parse_structure("a,b=<1,2>").release()));
  const Ref<GstEvent> tags(gst_event_new_tag(gst_tag_list_new(GST_TAG_TITLE, "title", nullptr)));
  GstToc* chapters = gst_toc_new(GST_TOC_SCOPE_GLOBAL);
  gst_toc_append_entry(chapters, gst_toc_entry_new(GST_TOC_ENTRY_TYPE_CHAPTER, "one"));
  const Ref<GstEvent> toc(gst_event_new_toc(chapters, FALSE));
  const std::string_view video = "video/x-raw,format=NV12,width=3,height=5";
  const Ref<GstStructure> typed = parse_structure(
      "a, b=-1, c=(guint64)4, d=0.5, e=true, f=word, g=<<1>, <2>>, h={i, j}, k=1/2, "
      "l=(structure)[m, n=1;]");
  fuzz::sow(
      *argc, *argv,
      {seed(metas, some_metas()), seed(metas, analytics_metas()), seed(plain_metas, some_metas()),
       seed(event, wire::pack(to_wire(custom.get(), omissions).value())),
       seed(event, wire::pack(to_wire(tags.get(), omissions).value())),
       seed(event, wire::pack(to_wire(toc.get(), omissions).value())),
       seed(mp4, {0, 0, 0, 20, 'm', 'o', 'o', 'v', 0, 0, 0, 12, 'm', 'v', 'e', 'x', 0, 0, 0, 0}),
       seed(structure, encode_structure(typed.get()).value()),
       seed(caps, {video.begin(), video.end()})});
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) try {
  if (size == 0)
    return 0;
  const wire::ByteView body(data + 1, size - 1);
  if (data[0] == metas) {
    wire::Frame again;
    encode_metas(buffer_with(body).get(), again, {}, omissions);
  } else if (data[0] == plain_metas) {
    wire::read_plain_metas(body);
    wire::Colorimetry::named(wire::text_in(body));
    wire::Bytes merged(body.begin(), body.end());
    add_a_field(merged);
  } else if (data[0] == event) {
    from_wire(wire::unpack<wire::Event>(body), GST_EVENT_TYPE_DOWNSTREAM, omissions);
  } else if (data[0] == structure) {
    if (const Ref<GstStructure> decoded = decode_structure(body))
      encode_structure(decoded.get());
  } else if (data[0] == mp4) {
    Mp4Fragments fragments;
    for (const wire::ByteView part : {body.first(body.size() / 2), body.subspan(body.size() / 2)})
      fragments.feed(buffer_of(part).get());
  } else if (const Ref<GstCaps> parsed = parse_caps({body.begin(), body.end()});
             parsed && gst_caps_is_fixed(parsed.get())) {
    if (const std::optional<Picture> picture = Picture::from(parsed.get()))
      picture->is_covered_by(picture->default_layout());
  }
  return 0;
} catch (const Error&) {
  return 0;
}
