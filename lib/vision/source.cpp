// SPDX-License-Identifier: LGPL-2.1-or-later
#include "vision/source.h"

#include <cmath>

namespace cudaipc::vision {
namespace {

using Scan = wire::Stream::Scan;

// Which plane a component is in, and which channel of it.
std::pair<size_t, size_t> place_of(const wire::Format& format, char component) {
  const std::string_view before = format.channels.substr(0, format.channels.find(component));
  return {std::ranges::count(before, ' '), before.size() - (before.rfind(' ') + 1)};
}

// The entry's `index`th pixel lies at `scale * (index + 0.5) + offset` of the samples from `first`
// on.
Axis axis_for(double scale, double offset, int64_t first, int64_t length) {
  return {.scale = static_cast<float>(scale),
          .offset = static_cast<float>(0.5 * scale + offset - 0.5),
          .first = static_cast<int>(first),
          .last = static_cast<int>(first + std::max<int64_t>(length, 1) - 1)};
}

void set_chroma(Axis& axis, unsigned shared, bool is_on_first) {
  axis.chroma_shift = shared / 2;
  axis.chroma_phase = is_on_first || shared == 1 ? 0 : 1 + axis.chroma_shift;
}

void follow_fields(const Picture& picture, Source& source, Axis& down) {
  using namespace wire::buffer_flag;
  const Scan scan = picture.kind.stream.scan;
  const uint32_t flags = picture.buffer_flags;
  if (scan == Scan::progressive || (scan == Scan::mixed && !(flags & interlaced)))
    return;
  if (scan != Scan::alternate && !(flags & one_field)) {
    down.is_interlaced = down.chroma_shift == 1;
    return;
  }
  const int field = flags & top_field ? 0 : 1;
  down.chroma_phase = down.chroma_shift == 1 ? 1 + 2 * field : down.chroma_phase;
  if (scan == Scan::alternate) {
    down.offset += field == 0 ? 0.25F : -0.25F;
    return;
  }
  // Only every second row is valid. Its last row of chroma must be there too.
  const int rows = (down.last + 1) / (2 << down.chroma_shift) << down.chroma_shift;
  if (rows == 0)
    return;
  down.scale /= 2;
  down.offset = (down.offset - static_cast<float>(field)) / 2;
  down.last = rows - 1;
  down.first = std::min(down.first / 2, down.last);
  for (size_t i = 0; i < 3; ++i) {
    source.components[i] += field * static_cast<size_t>(down.pitches[i]);
    down.pitches[i] *= 2;
  }
}

void set_colors(Source& source, const FrameKind& kind) {
  const Levels levels(kind);
  const auto [red, blue] = std::pair(levels.red, levels.blue);
  source.zero = levels.zero;
  source.gain = 1 / levels.span;
  source.chroma_zero = levels.chroma_zero;
  source.red_by_v = 2 * (1 - red) / levels.chroma_span;
  source.blue_by_u = 2 * (1 - blue) / levels.chroma_span;
  source.green_by_u = -source.blue_by_u * blue / (1 - red - blue);
  source.green_by_v = -source.red_by_v * red / (1 - red - blue);
}

wire::Affine map_of(const cudaipc_placement& placement) {
  const auto& m = placement.to_frame;
  return {m[0], m[1], m[2], m[3], m[4], m[5]};
}

}  // namespace

Placement::Placement(const Box& wanted, const Picture& picture, const Target& target,
                     cudaipc_fit fit)
    : cudaipc_placement{},
      from(picture.rows_of(wanted).within(picture.visible.width, picture.visible.height)) {
  using wire::Affine;
  to_frame[2] = static_cast<double>(from.x);
  const int64_t fields = picture.fields();
  to_frame[5] = static_cast<double>(from.y * fields);
  if (from.is_empty())
    return;
  const Affine turn = Affine::undoing(picture.kind.stream.orientation);
  const auto [wide, high] = picture.kind.stream.shown_pixel_aspect();
  std::array shown{1.0 * from.width * wide, 1.0 * from.height * high};
  if (turn.xx == 0)
    std::swap(shown[0], shown[1]);

  const std::array<double, 2> whole{1.0 * target.width, 1.0 * target.height};
  std::array size = whole;
  std::array start{0.0, 0.0};
  // A letterbox has one side that is shorter than the entry's. A crop has one that is longer, and
  // is rounded as torchvision's.
  const bool is_wider = shown[0] * whole[1] > shown[1] * whole[0];
  if (const size_t side = is_wider == (fit == CUDAIPC_FIT_LETTERBOX) ? 1 : 0;
      fit != CUDAIPC_FIT_STRETCH) {
    const double length = shown.at(side) * whole.at(1 - side) / shown.at(1 - side);
    size.at(side) =
        std::max(fit == CUDAIPC_FIT_CROP ? std::floor(length) : std::round(length), 1.0);
    const double room = (whole.at(side) - size.at(side)) / 2;
    start.at(side) = fit == CUDAIPC_FIT_CROP ? std::nearbyint(room) : std::floor(room);
  }
  const Affine map =
      Affine::onto(start[0], start[1], size[0], size[1])
          .inverse()
          .then(turn)
          .then(Affine::onto(from.x, from.y * fields, from.width, from.height * fields));
  static_cast<cudaipc_placement&>(*this) = {
      static_cast<int32_t>(std::max(start[0], 0.0)),
      static_cast<int32_t>(std::max(start[1], 0.0)),
      static_cast<int32_t>(std::min(start[0] + size[0], whole[0])),
      static_cast<int32_t>(std::min(start[1] + size[1], whole[1])),
      {map.xx, map.xy, map.x0, map.yx, map.yy, map.y0}};
}

std::array<double, 2> point_in_frame(const cudaipc_placement& placement, double x, double y) {
  std::array point =
      map_of(placement)(std::min<double>(std::max<double>(x, placement.left), placement.right),
                        std::min<double>(std::max<double>(y, placement.top), placement.bottom));
  // So that a pixel's corner comes out whole.
  for (double& number : point)
    number = std::round(number * 0x1p20) / 0x1p20 + 0.0;
  return point;
}

bool move_box_to_frame(const cudaipc_placement& placement, std::array<double, 4>& box) {
  const auto touches = [](double start, double end, double first, double last) {
    return first < last &&
           (start == end ? start >= first && end <= last
                         : std::max(start, end) > first && std::min(start, end) < last);
  };
  const bool is_inside = touches(box[0], box[2], placement.left, placement.right) &&
                         touches(box[1], box[3], placement.top, placement.bottom);
  const auto [x1, y1] = point_in_frame(placement, box[0], box[1]);
  const auto [x2, y2] = point_in_frame(placement, box[2], box[3]);
  box = {std::min(x1, x2), std::min(y1, y2), std::max(x1, x2), std::max(y1, y2)};
  return is_inside;
}

[[gnu::hot]] Source source_for(const Picture& picture, const Placement& placement) {
  const FrameKind& kind = picture.kind;
  const wire::Format& format = kind.format;
  const wire::Affine map = map_of(placement);
  const Box& from = placement.from;
  const Box& visible = picture.visible;
  Axis across = axis_for(map.xx + map.xy, map.x0 + visible.x, visible.x + from.x, from.width);
  const auto fields = static_cast<double>(picture.fields());
  Axis down = axis_for((map.yx + map.yy) / fields, map.y0 / fields + visible.y, visible.y + from.y,
                       from.height);

  const bool is_rgb = format.channels.find('R') != std::string_view::npos;
  Source source{.is_wide = format.sample_bytes == 2,
                .model = is_rgb                   ? Model::rgb
                         : format.channels == "Y" ? Model::grey
                                                  : Model::yuv};
  for (size_t i = 0; i < 3; ++i) {
    const auto [plane, channel] = place_of(format, (is_rgb                        ? "RGB"
                                                    : source.model == Model::grey ? "YYY"
                                                                                  : "YUV")[i]);
    const wire::PlaneFormat& shape = format.planes.at(plane);
    source.components[i] = picture.planes.at(plane).data + channel * format.sample_bytes;
    down.pitches[i] = static_cast<unsigned>(picture.planes.at(plane).stride);
    // Each group of YUY2 has two samples of Y.
    across.pitches[i] = shape.channels * format.sample_bytes / (i == 0 ? shape.columns_shared : 1);
    set_chroma(across, shape.columns_shared, kind.chroma_site.is_on_column);
    set_chroma(down, shape.rows_shared, kind.chroma_site.is_on_row);
  }
  follow_fields(picture, source, down);
  if (format.name == "NV12" && !down.is_interlaced &&
      (reinterpret_cast<uintptr_t>(source.components[1]) | down.pitches[1]) % 2 == 0)
    source.model = Model::nv12;
  set_colors(source, kind);

  const bool is_turned = map.xy != 0;
  source.x = is_turned ? down : across;
  source.y = is_turned ? across : down;
  source.x.start = placement.left;
  source.x.end = placement.right;
  source.y.start = placement.top;
  source.y.end = placement.bottom;
  return source;
}

}  // namespace cudaipc::vision
