// SPDX-License-Identifier: LGPL-2.1-or-later
#include "vision/picture.h"

#include <tuple>

#include "wire/meta_records.h"

namespace cudaipc::vision {

[[gnu::hot]] Box visible_part(const wire::Stream& stream, const wire::Frame& frame) {
  const wire::Layout& layout = frame.layout;
  if (layout.plane_count == 0)
    return {0, 0, stream.width, stream.height};
  const auto crop = wire::crop_in(frame.metas).value_or(std::array<uint32_t, 4>{});
  Box box = Box{crop[0], crop[1], crop[2], crop[3]}.within(layout.width, layout.height);
  if (box.is_empty())
    box = Box{0, 0, stream.width, stream.height}.within(layout.width, layout.height);
  if (box.is_empty())
    box = {0, 0, layout.width, layout.height};
  if (stream.scan == wire::Stream::Scan::alternate)
    return {box.x, box.y / 2, box.width, (box.height + 1) / 2};
  return box;
}

Picture Picture::of(const FrameKind& kind, const wire::Frame& frame, Pointer data,
                    const Box& visible, const char* use) {
  const wire::Format& format = kind.format;
  const auto refuse = [&](const auto&... why) {
    throw Error(Errc::invalid, use, " cannot take the frame",
                kind.address.empty() ? "" : " from " + quote(kind.address), ": ", why...);
  };
  if (!kind.stream.is_raw_video())
    refuse("it is ", quote(kind.stream.caps), ", and no raw video; decode it first");
  if (!format.has_planes())
    refuse("it has the format ", quote(format.name),
           "; convert it to NV12, I420, RGB or another that the C API lists");
  Picture picture{
      kind, {}, visible, {0, 0, frame.layout.width, frame.layout.height}, frame.buffer_flags};
  for (size_t i = 0; i < format.planes.size() && format.planes.at(i).channels > 0; ++i) {
    const wire::PlaneFormat& shape = format.planes.at(i);
    const wire::Plane& plane = frame.layout.plane.at(i);
    if (i >= frame.layout.plane_count || !data || visible.is_empty() ||
        (plane.offset | plane.stride) % format.sample_bytes != 0 ||
        plane.row_bytes <
            shape.width(visible.x + visible.width) * shape.channels * format.sample_bytes ||
        plane.rows < shape.height(visible.y + visible.height))
      refuse("its planes are not those of ", format.name);
    picture.planes.at(i) = {data + plane.offset, plane.stride};
    picture.whole = picture.whole.within(
        int64_t{plane.row_bytes} / (shape.channels * format.sample_bytes) * shape.columns_shared,
        int64_t{plane.rows} * shape.rows_shared);
  }
  return picture;
}

Levels::Levels(const FrameKind& kind) {
  const wire::Format& format = kind.format;
  const unsigned shift = format.is_at_top ? 16U - format.depth : 0U;
  const auto unit = static_cast<float>(1U << (format.depth - 8U + shift));
  const bool is_full = kind.colors.range == 1;
  most = static_cast<float>(((1U << format.depth) - 1) << shift);
  zero = is_full ? 0 : 16 * unit;
  span = is_full ? most : 219 * unit;
  chroma_zero = 128 * unit;
  chroma_span = is_full ? most : 224 * unit;
  // By GstVideoColorMatrix from 2 on.
  static constexpr auto weights = std::to_array<std::array<float, 2>>(
      {{0.30F, 0.11F}, {0.2126F, 0.0722F}, {0.299F, 0.114F}, {0.212F, 0.087F}, {0.2627F, 0.0593F}});
  if (kind.colors.matrix >= 2)
    std::tie(red, blue) = std::tuple_cat(weights.at(kind.colors.matrix - 2));
}

}  // namespace cudaipc::vision
