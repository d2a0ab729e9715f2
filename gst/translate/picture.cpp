// SPDX-License-Identifier: LGPL-2.1-or-later
#include "translate/picture.h"

#include <algorithm>

#include "wire/limits.h"

namespace cudaipc::gst {
namespace {

// GStreamer refuses these sizes too, without saying why.
void check_size(const GstStructure* fields) {
  int width = 0;
  int height = 0;
  const char* name = gst_structure_get_string(fields, "format");
  if (!name || !gst_structure_get_int(fields, "width", &width) ||
      !gst_structure_get_int(fields, "height", &height) || width <= 0 || height <= 0)
    return;
  const GstVideoFormatInfo* format = gst_video_format_get_info(gst_video_format_from_string(name));
  const double bytes = static_cast<double>(width) * height * std::max(format->pixel_stride[0], 1);
  wire::check_frame_size(static_cast<uint64_t>(std::min(bytes, 1e18)));
}

}  // namespace

std::optional<Picture> Picture::from(const GstCaps* caps) {
  if (!caps || !gst_structure_has_name(gst_caps_get_structure(caps, 0), "video/x-raw"))
    return std::nullopt;
  check_size(gst_caps_get_structure(caps, 0));
  GstVideoInfo info;
  if (!gst_video_info_from_caps(&info, caps) || info.width <= 0 || info.height <= 0)
    return std::nullopt;
  wire::check_frame_size(info.size);
  const bool is_plain = info.finfo->n_planes > 0 && !GST_VIDEO_FORMAT_INFO_IS_TILED(info.finfo) &&
                        !GST_VIDEO_FORMAT_INFO_HAS_PALETTE(info.finfo);
  const bool is_single = info.interlace_mode != GST_VIDEO_INTERLACE_MODE_FIELDS &&
                         GST_VIDEO_INFO_MULTIVIEW_MODE(&info) != GST_VIDEO_MULTIVIEW_MODE_SEPARATED;
  return is_plain && is_single ? std::optional(Picture(info)) : std::nullopt;
}

Picture Picture::resized(uint32_t width, uint32_t height) const {
  if (static_cast<int>(width) == info_.width && static_cast<int>(height) == info_.height)
    return *this;
  GstVideoInfo info;
  if (width == 0 || height == 0 || width > G_MAXINT || height > G_MAXINT ||
      !gst_video_info_set_interlaced_format(&info, GST_VIDEO_INFO_FORMAT(&info_),
                                            info_.interlace_mode, width, height))
    throw Error(Errc::format, "a picture of ", width, 'x', height, " cannot be laid out");
  return Picture(info);
}

wire::Layout Picture::layout_with(const gsize* offsets, const gint* strides) const {
  wire::Layout layout{.width = static_cast<uint32_t>(info_.width),
                      .height = static_cast<uint32_t>(info_.height),
                      .plane_count = static_cast<uint8_t>(GST_VIDEO_INFO_N_PLANES(&info_))};
  const bool is_bit_packed =
      GST_VIDEO_FORMAT_INFO_FLAGS(info_.finfo) & GST_VIDEO_FORMAT_FLAG_COMPLEX;
  for (guint component = 0; component < GST_VIDEO_INFO_N_COMPONENTS(&info_); ++component) {
    const guint index = GST_VIDEO_INFO_COMP_PLANE(&info_, component);
    const int step = GST_VIDEO_INFO_COMP_PSTRIDE(&info_, component);
    const int full_row = info_.stride[index];
    // Where pixels do not fall on byte boundaries, only GStreamer's stride tells a row's length.
    const int64_t row = is_bit_packed || step == 0
                            ? std::min(full_row, strides[index])
                            : int64_t{GST_VIDEO_INFO_COMP_WIDTH(&info_, component)} * step;
    wire::Plane& plane = layout.plane.at(index);
    plane.offset = offsets[index];
    plane.stride = static_cast<uint32_t>(strides[index]);
    plane.row_bytes =
        std::max(plane.row_bytes, static_cast<uint32_t>(std::min<int64_t>(row, full_row)));
    plane.rows =
        std::max(plane.rows, static_cast<uint32_t>(GST_VIDEO_INFO_COMP_HEIGHT(&info_, component)));
  }
  return layout;
}

SizedLayout Picture::slot_on(const Device& device) const {
  SizedLayout slot{default_layout(), info_.size};
  if (device.location().backend == Backend::cuda)
    slot.size = slot.layout.pitch(device.row_alignment());
  return slot;
}

bool Picture::is_covered_by(const wire::Layout& layout) const {
  if (layout.plane_count != GST_VIDEO_INFO_N_PLANES(&info_) ||
      static_cast<int>(layout.width) < info_.width ||
      static_cast<int>(layout.height) < info_.height)
    return false;
  const GstVideoInfo theirs = info_for(layout, 0);
  const wire::Layout needed =
      resized(layout.width, layout.height).layout_with(theirs.offset, theirs.stride);
  return std::ranges::equal(layout.planes(), needed.planes(),
                            [](const auto& has, const auto& need) {
                              return has.row_bytes >= need.row_bytes && has.rows >= need.rows;
                            });
}

wire::Layout Picture::cropped_from(const wire::Layout& layout, uint32_t x, uint32_t y) const {
  const GstVideoFormatInfo* format = info_.finfo;
  // A crop cannot start inside a chroma sample, or inside a group of bit-packed pixels.
  x = std::min(x, layout.width - info_.width) >> format->w_sub[1] << format->w_sub[1];
  y = std::min(y, layout.height - info_.height) >> format->h_sub[1] << format->h_sub[1];
  if (format->flags & GST_VIDEO_FORMAT_FLAG_COMPLEX)
    x = 0;
  if (info_.interlace_mode == GST_VIDEO_INTERLACE_MODE_ALTERNATE)
    y /= 2;

  GstVideoInfo moved = info_for(layout, 0);
  for (guint component = format->n_components; component-- > 0;) {
    const guint index = format->plane[component];
    const wire::Plane& plane = layout.plane.at(index);
    moved.offset[index] = plane.offset + uint64_t{y >> format->h_sub[component]} * plane.stride +
                          uint64_t{x >> format->w_sub[component]} * format->pixel_stride[component];
  }
  return layout_with(moved.offset, moved.stride);
}

GstVideoInfo Picture::info_for(const wire::Layout& layout, uint64_t size) const {
  GstVideoInfo info = info_;
  info.width = static_cast<gint>(layout.width);
  info.height = static_cast<gint>(layout.height);
  info.size = size;
  for (size_t i = 0; i < layout.plane_count; ++i) {
    info.offset[i] = layout.plane.at(i).offset;
    info.stride[i] = static_cast<gint>(layout.plane.at(i).stride);
  }
  return info;
}

[[gnu::hot]] void Picture::add_meta(GstBuffer* buffer, const wire::Layout& layout) const {
  GstVideoInfo info = info_for(layout, 0);
  gst_buffer_add_video_meta_full(buffer, GST_VIDEO_FRAME_FLAG_NONE, GST_VIDEO_INFO_FORMAT(&info),
                                 layout.width, layout.height, layout.plane_count, info.offset,
                                 info.stride);
}

}  // namespace cudaipc::gst
