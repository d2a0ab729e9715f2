// SPDX-License-Identifier: LGPL-2.1-or-later
#include "api/formats.h"

#include <algorithm>

#include "wire/limits.h"

namespace cudaipc::api {
namespace {

wire::Format known(std::string_view name) {
  if (const wire::Format format = wire::format_named(name); format.has_planes())
    return format;
  std::string names;
  for (const wire::Format& format : wire::formats) {
    if (format.has_planes())
      names += cat(names.empty() ? "" : ", ", format.name);
  }
  throw Error(Errc::invalid, "unknown format ", quote(name), "; use one of ", names);
}

}  // namespace

uint64_t lay_out(std::string_view format, wire::Layout& layout, const Device& device) {
  const wire::Format parts = known(format);
  if (layout.width == 0 || layout.height == 0 || layout.width > INT32_MAX / 8 ||
      layout.height > INT32_MAX)
    throw Error(Errc::invalid, "a picture size out of range: ", layout.width, 'x', layout.height);

  uint64_t size = 0;
  for (const wire::PlaneFormat& part : parts.planes) {
    if (part.channels == 0)
      break;
    wire::Plane& plane = layout.plane.at(layout.plane_count++);
    plane.offset = size;
    plane.row_bytes =
        static_cast<uint32_t>(part.width(layout.width) * part.channels * parts.sample_bytes);
    plane.stride = static_cast<uint32_t>(round_up(plane.row_bytes, device.row_alignment()));
    plane.rows = static_cast<uint32_t>(part.height(layout.height));
    size += uint64_t{plane.stride} * plane.rows;
    wire::check_frame_size(size);
  }
  // In system memory GStreamer pads each plane by itself; on the GPU all have one pitch.
  return device.location().backend == Backend::cuda ? layout.pitch(device.row_alignment()) : size;
}

cudaipc_plane shape_of(const wire::Format& format, const wire::Layout& layout, size_t index) {
  const wire::Plane& plane = layout.plane.at(index);
  if (format.has_planes()) {
    const wire::PlaneFormat& part = format.planes.at(index);
    const uint64_t row_bytes = part.width(layout.width) * part.channels * format.sample_bytes;
    const bool is_aligned = (plane.offset | plane.stride) % format.sample_bytes == 0;
    if (row_bytes > 0 && row_bytes <= plane.row_bytes && is_aligned) {
      const uint64_t rows = std::min<uint64_t>(part.height(layout.height), plane.rows);
      return {nullptr, plane.stride,  part.width(layout.width),
              rows,    part.channels, format.sample_bytes};
    }
  }
  return {nullptr, plane.stride, plane.row_bytes, plane.rows, 1, 1};
}

}  // namespace cudaipc::api
