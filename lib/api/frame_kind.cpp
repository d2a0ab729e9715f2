// SPDX-License-Identifier: LGPL-2.1-or-later
#include "api/frame_kind.h"

namespace cudaipc::api {
namespace {

std::string_view media_type_of(const wire::Stream& stream) {
  const std::string_view caps = stream.caps;
  return stream.is_raw_video() ? "video/x-raw" : caps.substr(0, caps.find_first_of(",;( "));
}

}  // namespace

const SharedKind& FrameKind::of_tensors() {
  // Never destroyed, since frames can outlive main().
  static const auto* const kind = new SharedKind(
      std::make_shared<FrameKind>(wire::Stream{.caps = wire::tensors_caps, .is_tensors = true}));
  return *kind;
}

bool FrameKind::has_media_type_of(const FrameKind& other) const {
  return media_type_of(stream) == media_type_of(other.stream);
}

wire::Stream FrameKind::stream_like(const FrameKind& model) const {
  wire::Stream made = stream;
  made.rate_numerator = model.stream.rate_numerator;
  made.rate_denominator = model.stream.rate_denominator;
  if (!stream.is_raw_video() || !model.stream.is_raw_video())
    return made;

  const bool is_same_picture = stream.format == model.stream.format &&
                               stream.width == model.stream.width &&
                               stream.height == model.stream.height;
  // A producer's own caps say nothing but a colorimetry.
  const bool has_own_colorimetry = !stream.caps.empty();
  if (is_same_picture && stream.location == model.stream.location && !has_own_colorimetry) {
    made.caps = model.stream.caps;
    return made;
  }
  const wire::Structure ours = caps_for(made);
  wire::Structure caps = wire::parse_structure(model.stream.caps).value_or(ours);
  caps.name = ours.name;
  caps.set_all(ours.fields);
  const bool keeps_colors =
      wire::color_model_of(stream.format) == wire::color_model_of(model.stream.format);
  if (!keeps_colors)
    caps.remove("chroma-site");
  caps.set_all({{"colorimetry", "string",
                 keeps_colors && !has_own_colorimetry ? model.colorimetry : colorimetry}});
  made.caps = caps.text();
  return made;
}

wire::Structure caps_for(const wire::Stream& stream) {
  const bool is_on_gpu = stream.location.backend == Backend::cuda;
  return {is_on_gpu ? "video/x-raw(memory:CUDAMemory)" : "video/x-raw",
          {{"format", "string", stream.format},
           {"width", "int", cat(stream.width)},
           {"height", "int", cat(stream.height)},
           {"framerate", "fraction", cat(stream.rate_numerator, '/', stream.rate_denominator)}}};
}

}  // namespace cudaipc::api
