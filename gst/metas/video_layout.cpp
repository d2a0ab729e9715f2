// SPDX-License-Identifier: LGPL-2.1-or-later
// GstVideoMeta, as far as a frame's layout does not stand for it.

#include <gst/video/video.h>

#include <algorithm>
#include <array>
#include <optional>

#include "metas/codec.h"

namespace cudaipc::gst {
namespace {

constexpr uint32_t known_flags = 0xf;

// How many bytes a plane takes with this stride, or nothing if its rows would overlap.
std::optional<uint64_t> plane_size(const GstVideoInfo& usual, guint plane, gint stride) {
  const GstVideoFormatInfo* format = usual.finfo;
  const uint64_t usual_size =
      (plane + 1 < format->n_planes ? usual.offset[plane + 1] : usual.size) - usual.offset[plane];
  if (GST_VIDEO_FORMAT_INFO_HAS_PALETTE(format) && plane == 1)
    return usual_size;
  if (stride <= 0)
    return std::nullopt;

  if (GST_VIDEO_FORMAT_INFO_IS_TILED(format)) {
    // Such a stride counts the tiles in both directions.
    const auto tiles = [](gint packed) {
      return std::pair<uint64_t, uint64_t>(GST_VIDEO_TILE_X_TILES(packed),
                                           GST_VIDEO_TILE_Y_TILES(packed));
    };
    const auto [across, down] = tiles(stride);
    const auto [least_across, least_down] = tiles(usual.stride[plane]);
    if (across < least_across || down < least_down || least_across * least_down == 0)
      return std::nullopt;
    return usual_size / (least_across * least_down) * across * down;
  }

  std::array<gint, GST_VIDEO_MAX_COMPONENTS> components{};
  gst_video_format_info_component(format, plane, components.data());
  const int64_t step = GST_VIDEO_INFO_COMP_PSTRIDE(&usual, components[0]);
  const int64_t row = step > 0 && !(format->flags & GST_VIDEO_FORMAT_FLAG_COMPLEX)
                          ? step * GST_VIDEO_INFO_COMP_WIDTH(&usual, components[0])
                          : usual.stride[plane];
  if (stride < row)
    return std::nullopt;
  return int64_t{stride} * (GST_VIDEO_INFO_COMP_HEIGHT(&usual, components[0]) - 1) + row;
}

bool planes_fit(const GstVideoInfo& usual, const gsize* offsets, const gint* strides, gsize size) {
  for (guint i = 0; i < usual.finfo->n_planes; ++i) {
    const std::optional<uint64_t> needed = plane_size(usual, i, strides[i]);
    if (!needed || offsets[i] > size || *needed > size - offsets[i])
      return false;
  }
  return true;
}

bool describe(GstVideoInfo& usual, GstVideoFormat format, uint32_t width, uint32_t height) {
  return format != GST_VIDEO_FORMAT_UNKNOWN && width > 0 && width <= G_MAXINT && height > 0 &&
         height <= G_MAXINT && gst_video_info_set_format(&usual, format, width, height);
}

bool encode_layout(GstMeta* meta, MetaOutput& out) {
  const auto& video = as<GstVideoMeta>(meta);
  GstVideoInfo usual;
  if (!describe(usual, video.format, video.width, video.height) ||
      !planes_fit(usual, video.offset, video.stride, gst_buffer_get_size(out.buffer)))
    return false;
  out.write(std::string(gst_video_format_to_string(video.format)), video.flags, video.id,
            video.width, video.height, std::to_array(video.offset), std::to_array(video.stride));
  return true;
}

bool decode_layout(GstBuffer* buffer, wire::Reader& read) {
  const GstVideoFormat format = gst_video_format_from_string(read.next<std::string>().c_str());
  const auto [flags, id, width, height] = read.next<std::array<uint32_t, 4>>();
  auto offsets = read.next<std::array<gsize, GST_VIDEO_MAX_PLANES>>();
  auto strides = read.next<std::array<gint, GST_VIDEO_MAX_PLANES>>();
  GstVideoInfo usual;
  if (!describe(usual, format, width, height))
    return false;
  if (!planes_fit(usual, offsets.data(), strides.data(), gst_buffer_get_size(buffer)))
    throw Error(Errc::protocol, "a video layout that reaches beyond its frame");
  GstVideoMeta* video = gst_buffer_add_video_meta_full(
      buffer, static_cast<GstVideoFrameFlags>(flags & known_flags), format, width, height,
      usual.finfo->n_planes, offsets.data(), strides.data());
  video->id = static_cast<gint>(id);
  return true;
}

bool has_flags(const GstMeta* meta) {
  const auto* video = reinterpret_cast<const GstVideoMeta*>(meta);
  return video->flags != GST_VIDEO_FRAME_FLAG_NONE || video->id != 0;
}

bool encode_flags(GstMeta* meta, MetaOutput& out) {
  out.write(as<GstVideoMeta>(meta).flags, as<GstVideoMeta>(meta).id);
  return true;
}

bool decode_flags(GstBuffer* buffer, wire::Reader& read) {
  const auto [flags, id] = read.next<std::array<uint32_t, 2>>();
  GstVideoMeta* video = gst_buffer_get_video_meta(buffer);
  if (video) {
    video->flags = static_cast<GstVideoFrameFlags>(flags & known_flags);
    video->id = static_cast<gint>(id);
  }
  return video != nullptr;
}

}  // namespace

const MetaCodec video_layout_codec{7, has_api<gst_video_meta_api_get_type>, encode_layout,
                                   decode_layout};
const MetaCodec video_flags_codec{21, has_flags, encode_flags, decode_flags};

}  // namespace cudaipc::gst
