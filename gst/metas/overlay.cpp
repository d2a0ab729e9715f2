// SPDX-License-Identifier: LGPL-2.1-or-later
// The metas of gstreamer-video that hold pictures of their own.

#include <gst/video/video.h>

#include <array>

#include "metas/codec.h"
#include "translate/bytes.h"

namespace cudaipc::gst {
namespace {

bool encode_alpha(GstMeta* meta, MetaOutput& out) {
  GstBuffer* alpha = as<GstVideoCodecAlphaMeta>(meta).buffer;
  // Decoded alpha has a layout, which would need caps. No element sends that downstream.
  if (!alpha || gst_buffer_get_video_meta(alpha))
    return false;
  out.write(alpha->pts, alpha->dts, alpha->duration,
            guint{GST_BUFFER_FLAGS(alpha) & portable_buffer_flags}, bytes_of(alpha));
  return true;
}

bool decode_alpha(GstBuffer* buffer, wire::Reader& read) {
  const auto times = read.next<std::array<uint64_t, 3>>();
  const auto flags = read.next<uint32_t>();
  Ref<GstBuffer> alpha = buffer_of(read.next<wire::Bytes>());
  std::tie(alpha->pts, alpha->dts, alpha->duration) = std::tuple_cat(times);
  GST_BUFFER_FLAG_SET(alpha.get(), flags & portable_buffer_flags);
  return gst_buffer_add_video_codec_alpha_meta(buffer, alpha.release());
}

struct Rectangle {
  int32_t x = 0;
  int32_t y = 0;
  uint32_t render_width = 0;
  uint32_t render_height = 0;
  uint32_t flags = 0;
  float alpha = 1;
  bool is_yuv = false;
  uint32_t width = 0;
  uint32_t height = 0;
  wire::Bytes pixels;  // Four bytes each, with no padding.

  static void fields(auto& self, auto& io) {
    io(self.x, self.y, self.render_width, self.render_height, self.flags, self.alpha, self.is_yuv,
       self.width, self.height, self.pixels);
  }
};

Rectangle rectangle_of(GstVideoOverlayRectangle* from) {
  Rectangle r{.alpha = gst_video_overlay_rectangle_get_global_alpha(from)};
  const GstVideoOverlayFormatFlags flags = gst_video_overlay_rectangle_get_flags(from);
  r.flags = flags;
  gst_video_overlay_rectangle_get_render_rectangle(from, &r.x, &r.y, &r.render_width,
                                                   &r.render_height);
  GstBuffer* pixels = gst_video_overlay_rectangle_get_pixels_unscaled_raw(from, flags);
  const GstVideoMeta* layout = gst_buffer_get_video_meta(pixels);
  r.is_yuv = layout->format == GST_VIDEO_OVERLAY_COMPOSITION_FORMAT_YUV;
  r.width = layout->width;
  r.height = layout->height;
  const size_t row = size_t{4} * r.width;
  r.pixels.resize(row * r.height);
  for (size_t y = 0; y < r.height; ++y)
    gst_buffer_extract(pixels, layout->offset[0] + y * layout->stride[0], &r.pixels[y * row], row);
  return r;
}

bool encode_composition(GstMeta* meta, MetaOutput& out) {
  GstVideoOverlayComposition* overlay = as<GstVideoOverlayCompositionMeta>(meta).overlay;
  std::vector<Rectangle> rectangles;
  for (guint i = 0; i < gst_video_overlay_composition_n_rectangles(overlay); ++i)
    rectangles.push_back(rectangle_of(gst_video_overlay_composition_get_rectangle(overlay, i)));
  out.write(rectangles);
  return true;
}

bool decode_composition(GstBuffer* buffer, wire::Reader& read) {
  constexpr uint32_t known_flags = GST_VIDEO_OVERLAY_FORMAT_FLAG_PREMULTIPLIED_ALPHA |
                                   GST_VIDEO_OVERLAY_FORMAT_FLAG_GLOBAL_ALPHA;
  constexpr uint32_t largest_side = 32768;  // Blending scales the pixels to the rendered size.
  const Ref<GstMiniObject> owner(GST_MINI_OBJECT_CAST(gst_video_overlay_composition_new(nullptr)));
  auto* overlay = GST_VIDEO_OVERLAY_COMPOSITION_CAST(owner.get());
  for (const Rectangle& r : read.next<std::vector<Rectangle>>()) {
    const auto [least, most] = std::minmax({r.width, r.height, r.render_width, r.render_height});
    if (least == 0 || most > largest_side || r.pixels.size() != size_t{4} * r.width * r.height ||
        !(r.alpha >= 0 && r.alpha <= 1))
      return false;
    const Ref<GstBuffer> pixels = buffer_of(r.pixels);
    gst_buffer_add_video_meta(pixels.get(), GST_VIDEO_FRAME_FLAG_NONE,
                              r.is_yuv ? GST_VIDEO_OVERLAY_COMPOSITION_FORMAT_YUV
                                       : GST_VIDEO_OVERLAY_COMPOSITION_FORMAT_RGB,
                              r.width, r.height);
    GstVideoOverlayRectangle* rectangle = gst_video_overlay_rectangle_new_raw(
        pixels.get(), r.x, r.y, r.render_width, r.render_height,
        static_cast<GstVideoOverlayFormatFlags>(r.flags & known_flags));
    if (r.flags & GST_VIDEO_OVERLAY_FORMAT_FLAG_GLOBAL_ALPHA)
      gst_video_overlay_rectangle_set_global_alpha(rectangle, r.alpha);
    gst_video_overlay_composition_add_rectangle(overlay, rectangle);
    gst_video_overlay_rectangle_unref(rectangle);
  }
  return gst_buffer_add_video_overlay_composition_meta(buffer, overlay);
}

}  // namespace

std::span<const MetaCodec> overlay_codecs() {
  static const auto codecs = std::to_array<MetaCodec>({
      {22, has_api<gst_video_codec_alpha_meta_api_get_type>, encode_alpha, decode_alpha, true},
      {23, has_api<gst_video_overlay_composition_meta_api_get_type>, encode_composition,
       decode_composition, true},
  });
  return codecs;
}

}  // namespace cudaipc::gst
