// SPDX-License-Identifier: LGPL-2.1-or-later
#include "stream/kind.h"

#include <cmath>

namespace cudaipc {
namespace {

std::string_view media_type_of(const wire::Stream& stream) {
  const std::string_view caps = stream.caps;
  return stream.is_raw_video() ? "video/x-raw" : caps.substr(0, caps.find_first_of(",;( "));
}

// With their features.
std::string_view name_in(std::string_view caps) {
  const size_t end = caps.find_first_of(",;(");
  return caps.substr(0, end != caps.npos && caps[end] == '(' ? caps.find(')') + 1 : end);
}

// By continued fractions, so that 0.2 is 1/5 and 1.0/3 is 1/3.
std::pair<uint32_t, uint32_t> fraction_near(double number) {
  std::array<double, 2> last{1, 0};
  std::array<double, 2> best{std::floor(number), 1};
  for (double rest = number; std::abs(best[0] / best[1] - number) > number * 1e-9;) {
    rest = 1 / (rest - std::floor(rest));
    const std::array next{std::floor(rest) * best[0] + last[0],
                          std::floor(rest) * best[1] + last[1]};
    if (!(std::max(next[0], next[1]) <= INT32_MAX))
      break;
    last = std::exchange(best, next);
  }
  return {static_cast<uint32_t>(best[0]), static_cast<uint32_t>(best[1])};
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
  if (is_same_picture && stream.location == model.stream.location && stream.colorimetry.empty())
    return model.stream;
  const bool keeps_colors =
      wire::color_model_of(stream.format) == wire::color_model_of(model.stream.format);
  made.colorimetry = keeps_colors && stream.colorimetry.empty() ? model.colorimetry : colorimetry;
  made.chroma_site = keeps_colors ? model.stream.chroma_site : "";
  made.other_caps = model.stream.other_caps;
  made.pixel_aspect = model.stream.pixel_aspect;
  made.scan = model.stream.scan;
  made.orientation = model.stream.orientation;
  // A picture that is made from a single field is a whole one, with pixels twice as high.
  if (made.scan == wire::Stream::Scan::alternate) {
    made.scan = wire::Stream::Scan::progressive;
    made.pixel_aspect = model.stream.shown_pixel_aspect();
    made.other_caps =
        cat(", pixel-aspect-ratio=(fraction)", made.pixel_aspect[0], '/', made.pixel_aspect[1]);
  }
  made.caps = caps_for(made);
  return made;
}

std::string caps_for(const wire::Stream& stream) {
  const auto field = [](const char* name, const std::string& value) {
    return value.empty() ? "" : cat(", ", name, "=(string)", value);
  };
  const bool is_on_gpu = stream.location.backend == Backend::cuda;
  const char* usual_name = is_on_gpu ? "video/x-raw(memory:CUDAMemory)" : "video/x-raw";
  return cat(stream.caps.empty() ? usual_name : name_in(stream.caps),
             field("format", stream.format), ", width=(int)", stream.width, ", height=(int)",
             stream.height, ", framerate=(fraction)", stream.rate_numerator, '/',
             stream.rate_denominator, stream.other_caps, field("colorimetry", stream.colorimetry),
             field("chroma-site", stream.chroma_site));
}

wire::Stream at_max_rate(wire::Stream stream, double max_rate) {
  if (!stream.is_raw() || max_rate == 0 ||
      stream.rate_numerator <= max_rate * stream.rate_denominator)
    return stream;
  std::tie(stream.rate_numerator, stream.rate_denominator) = fraction_near(max_rate);
  if (stream.is_raw_video() && !stream.caps.empty())
    stream.caps = caps_for(stream);
  return stream;
}

}  // namespace cudaipc
