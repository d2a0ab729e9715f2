// SPDX-License-Identifier: LGPL-2.1-or-later
// What the elements read inside messages: metas, events and caps, and in buffers: MP4 boxes. The
// first byte says which.

#include <gst/audio/audio.h>
#include <gst/rtp/rtp.h>
#include <gst/video/video.h>

#include "common/report.h"
#include "fuzz/corpus.h"
#include "metas/metas.h"
#include "stream/bytes.h"
#include "stream/events.h"
#include "stream/mp4_fragments.h"
#include "stream/picture.h"
#include "stream/plain_structures.h"
#include "stream/structures.h"
#include "wire/colorimetry.h"
#include "wire/meta_records.h"

using namespace cudaipc;
using namespace cudaipc::gst;

namespace {

enum Kind : uint8_t { metas, event, caps, mp4, structure, plain_metas, as_plain_text };

Omissions omissions([](const std::string&, Origin) {});

wire::Bytes seed(Kind kind, wire::Bytes bytes) {
  bytes.insert(bytes.begin(), kind);
  return bytes;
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
  encode_metas(buffer.get(), frame, omissions);
  wire::add_app_meta({{"a", "string", "b c"}}, frame.metas);
  return frame.metas;
}

// A frame with one region and one mask of an application's.
Ref<GstBuffer> buffer_with(wire::ByteView metas) {
  FrameMetas frame{.regions = {{}}, .metas = {metas.begin(), metas.end()}, .bare_regions = 1};
  frame.tensors.push_back({{.name = "mask", .shape = {2, 2}}, buffer_of(wire::Bytes(4))});
  Ref<GstBuffer> buffer(gst_buffer_new_allocate(nullptr, 4096, nullptr));
  decode_metas(std::move(frame), buffer.get(), omissions);
  return buffer;
}

wire::Bytes analytics_metas() {
  wire::Frame frame;
  encode_metas(buffer_with({}).get(), frame, omissions);
  return frame.metas;
}

// What the parser for programs without GStreamer writes, it reads back the same.
void reread(const std::string& text) {
  wire::parse_items(text);
  wire::Colorimetry::named(wire::colorimetry_of({.format = "NV12", .caps = text}));
  const std::optional<wire::Structure> first = wire::parse_structure(text);
  const auto second = first ? wire::parse_structure(first->text()) : std::nullopt;
  if (first && (!second || second->text() != first->text()))
    std::abort();
}

// Whatever the quick parser takes, GStreamer's takes too, with the same result.
void compare_parsers(const std::string& text) {
  if (!set_plain_fields(adopt(gst_structure_new_empty("a")).get(), text))
    return;
  const Ref<GstStructure> theirs(gst_structure_from_string(text.c_str(), nullptr));
  if (!theirs || take_string(gst_structure_to_string(theirs.get())) !=
                     take_string(gst_structure_to_string(parse_structure(text).get())))
    std::abort();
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
  const std::string_view plain =
      "a, b=(int)-1, c=(uint)2, d=(gint64)3, e=(guint64)4, f=(double)0.5, g=(float)1e-3, "
      "h=(boolean)true, i=(string)word;";
  const std::string_view nested = R"(a(b), colorimetry=1:2:3:4, c=(int)< 1, [ d, e="\303\"" ] >;)";
  fuzz::sow(
      *argc, *argv,
      {seed(metas, some_metas()), seed(metas, analytics_metas()), seed(plain_metas, some_metas()),
       seed(as_plain_text, {nested.begin(), nested.end()}),
       seed(event, wire::pack(to_wire(custom.get(), omissions).value())),
       seed(event, wire::pack(to_wire(tags.get(), omissions).value())),
       seed(event, wire::pack(to_wire(toc.get(), omissions).value())),
       seed(mp4, {0, 0, 0, 20, 'm', 'o', 'o', 'v', 0, 0, 0, 12, 'm', 'v', 'e', 'x', 0, 0, 0, 0}),
       seed(structure, {plain.begin(), plain.end()}), seed(caps, {video.begin(), video.end()})});
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) try {
  if (size == 0)
    return 0;
  const wire::ByteView body(data + 1, size - 1);
  if (data[0] == metas) {
    wire::Frame again;
    encode_metas(buffer_with(body).get(), again, omissions);
  } else if (data[0] == plain_metas) {
    wire::read_plain_metas(body);
    wire::Bytes merged(body.begin(), body.end());
    wire::add_app_meta({{"a", "int", "1"}}, merged);
  } else if (data[0] == as_plain_text) {
    reread({body.begin(), body.end()});
  } else if (data[0] == event) {
    from_wire(wire::unpack<wire::Event>(body), GST_EVENT_TYPE_DOWNSTREAM, omissions);
  } else if (data[0] == structure) {
    compare_parsers({body.begin(), body.end()});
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
