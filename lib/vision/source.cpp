// SPDX-License-Identifier: LGPL-2.1-or-later
#include "vision/source.h"

#include <algorithm>
#include <cmath>

namespace cudaipc::vision {
namespace {

using wire::ColorModel;

// Which plane a component is in, and which channel of it.
struct Position {
  size_t plane;
  size_t channel;
};

Position position_of(const wire::Format& format, ColorModel model, size_t component) {
  const std::string_view name = format.name;
  if (model == ColorModel::grey)
    return {};
  if (model == ColorModel::rgb) {
    const size_t index = name.find("RGB"[component]);
    return format.is_stack() ? Position{index, 0} : Position{0, index};
  }
  if (name == "YUY2" || name == "UYVY")
    return {0, std::string_view(name == "YUY2" ? "YUYV" : "UYVY").find("YUV"[component])};
  if (component == 0)
    return {};
  const size_t chroma = name == "NV21" || name == "YV12" ? 2 - component : component - 1;
  return format.planes[1].channels == 2 ? Position{1, chroma} : Position{1 + chroma, 0};
}

void check_planes(const FrameKind& kind, const cudaipc_frame_info& frame) {
  const wire::Format& format = kind.format;
  if (!kind.stream.is_raw_video()) {
    throw Error(Errc::invalid, "a batch needs raw video, and a frame is ", quote(kind.stream.caps),
                "; decode it first");
  }
  if (!format.has_planes()) {
    throw Error(Errc::invalid, "a batch cannot read the format ", quote(format.name),
                "; convert it to NV12, P010_10LE, I420, RGB or another that the C API lists");
  }
  for (size_t i = 0; i < format.planes.size() && format.planes.at(i).channels > 0; ++i) {
    const wire::PlaneFormat& wanted = format.planes.at(i);
    const cudaipc_plane& plane = frame.planes[i];
    if (i >= frame.plane_count || !plane.data || plane.width != wanted.width(frame.width) ||
        plane.height != wanted.height(frame.height) || plane.channels != wanted.channels ||
        plane.sample_bytes != format.sample_bytes)
      throw Error(Errc::invalid, "a frame's planes are not those of ", format.name);
  }
}

Axis axis_for(int64_t from, int64_t from_length, int64_t to, int64_t to_length) {
  if (to_length == 0)
    return {};
  const double scale = static_cast<double>(from_length) / static_cast<double>(to_length);
  return {.scale = static_cast<float>(scale),
          .offset = static_cast<float>(static_cast<double>(from) - 0.5 +
                                       (0.5 - static_cast<double>(to)) * scale),
          .first = static_cast<int>(from),
          .last = static_cast<int>(from + from_length - 1),
          .start = static_cast<uint16_t>(to),
          .end = static_cast<uint16_t>(to + to_length)};
}

void set_colors(Source& source, const FrameKind& kind) {
  const std::string_view name = kind.format.name;
  const auto usual = wire::Colorimetry::named(wire::usual_colorimetry(kind.stream)).value();
  const auto given = wire::Colorimetry::named(kind.colorimetry).value_or(usual);

  // P010 has its ten bits at the top of each sample.
  const float unit = !source.is_wide ? 1.0F : name == "I420_10LE" ? 4.0F : 256.0F;
  const float most = 256 * unit - (name == "P010_10LE" ? 64.0F : 1.0F);
  const bool is_full = (given.range != 0 ? given.range : usual.range) == 1;
  source.zero = source.chroma_zero = is_full ? 0 : 16 * unit;
  source.gain = source.chroma_gain = 1 / (is_full ? most : 219 * unit);
  if (source.model != Model::yuv)
    return;
  source.chroma_zero = 128 * unit;
  source.chroma_gain = 1 / (is_full ? most : 224 * unit);

  // The weights of red and blue, by GstVideoColorMatrix from 2 on.
  static constexpr auto weights = std::to_array<std::array<float, 2>>(
      {{0.30F, 0.11F}, {0.2126F, 0.0722F}, {0.299F, 0.114F}, {0.212F, 0.087F}, {0.2627F, 0.0593F}});
  const auto [red, blue] = weights.at((given.matrix >= 2 ? given.matrix : usual.matrix) - 2);
  source.red_by_v = 2 * (1 - red);
  source.blue_by_u = 2 * (1 - blue);
  source.green_by_u = -source.blue_by_u * blue / (1 - red - blue);
  source.green_by_v = -source.red_by_v * red / (1 - red - blue);
}

}  // namespace

Placement::Placement(const Box& wanted, const cudaipc_frame_info& frame, const Target& target,
                     Fit fit) {
  from.x = std::clamp<int64_t>(wanted.x, 0, frame.width);
  from.y = std::clamp<int64_t>(wanted.y, 0, frame.height);
  from.width = std::clamp<int64_t>(wanted.x + wanted.width, from.x, frame.width) - from.x;
  from.height = std::clamp<int64_t>(wanted.y + wanted.height, from.y, frame.height) - from.y;
  if (from.width == 0 || from.height == 0)
    return;
  to = {0, 0, target.width, target.height};
  if (fit == Fit::stretch)
    return;
  const auto share = [](int64_t length, int64_t part, int64_t whole) {
    return std::max<int64_t>((2 * length * part + whole) / (2 * whole), 1);
  };
  if (from.width * to.height > from.height * to.width)
    to.height = share(from.height, to.width, from.width);
  else
    to.width = share(from.width, to.height, from.height);
  to.x = (target.width - to.width) / 2;
  to.y = (target.height - to.height) / 2;
}

Source source_for(const FrameKind& kind, const cudaipc_frame_info& frame,
                  const Placement& placement) {
  check_planes(kind, frame);
  const wire::Format& format = kind.format;
  const ColorModel model = wire::color_model_of(format.name);
  const auto& [from, to] = placement;
  Source source{.is_wide = format.sample_bytes == 2,
                .model = model == ColorModel::yuv   ? Model::yuv
                         : model == ColorModel::rgb ? Model::rgb
                                                    : Model::grey,
                .x = axis_for(from.x, from.width, to.x, to.width),
                .y = axis_for(from.y, from.height, to.y, to.height)};
  for (size_t i = 0; i < 3; ++i) {
    const auto [index, channel] = position_of(format, model, i);
    const cudaipc_plane& plane = frame.planes[index];
    const wire::PlaneFormat& shape = format.planes.at(index);
    source.components[i] = static_cast<const uint8_t*>(plane.data) + channel * plane.sample_bytes;
    source.strides[i] = static_cast<unsigned>(plane.stride);
    // Each group of YUY2 has two samples of Y.
    source.steps[i > 0 ? 1 : 0] = static_cast<uint8_t>(plane.channels * plane.sample_bytes /
                                                       (i == 0 ? shape.columns_shared : 1));
    source.x.chroma_shift = shape.columns_shared / 2;
    source.y.chroma_shift = shape.rows_shared / 2;
  }
  source.x.is_chroma_centred = !kind.chroma_site.is_on_column;
  source.y.is_chroma_centred = !kind.chroma_site.is_on_row;
  set_colors(source, kind);
  return source;
}

}  // namespace cudaipc::vision
