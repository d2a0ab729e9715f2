// SPDX-License-Identifier: LGPL-2.1-or-later
#include "wire/colorimetry.h"

#include <algorithm>
#include <array>
#include <charconv>

namespace cudaipc::wire {
namespace {

bool is_high_definition(const Stream& stream) {
  return stream.height > 576;
}

}  // namespace

ColorModel color_model_of(std::string_view format) {
  if (format.starts_with("GRAY"))
    return ColorModel::grey;
  const auto has = [format](const char* part) { return format.find(part) != std::string::npos; };
  return has("RGB") || has("BGR") || has("GBR") ? ColorModel::rgb : ColorModel::yuv;
}

const char* usual_colorimetry(const Stream& stream) {
  switch (color_model_of(stream.format)) {
    case ColorModel::rgb:
      return "sRGB";
    case ColorModel::grey:
      return "1:4:0:0";
    case ColorModel::yuv:
      break;
  }
  return is_high_definition(stream) ? "bt709" : "bt601";
}

std::string colorimetry_of(const Stream& stream) {
  const std::string& named = stream.colorimetry;
  return named.empty() && stream.is_raw_video() ? usual_colorimetry(stream) : named;
}

ChromaSite ChromaSite::of(const Stream& stream) {
  const std::string& site = stream.chroma_site;
  if (site.empty())
    return {is_high_definition(stream), false};
  const auto has = [&site](const char* flag) { return site.find(flag) != std::string::npos; };
  const bool is_on_both = site == "cosited" || site == "dv";
  return {is_on_both || site == "mpeg2" || has("h-cosited"), is_on_both || has("v-cosited")};
}

Colorimetry Colorimetry::of(const Stream& stream) {
  const Colorimetry usual = named(usual_colorimetry(stream)).value_or(Colorimetry());
  const Colorimetry given = named(stream.colorimetry).value_or(usual);
  return {given.range != 0 ? given.range : usual.range,
          given.matrix >= 2 ? given.matrix : usual.matrix};
}

std::optional<Colorimetry> Colorimetry::named(std::string_view name) {
  static constexpr auto names = std::to_array<std::pair<std::string_view, Colorimetry>>({
      {"sRGB", {1, 1}},
      {"bt709", {2, 3}},
      {"bt601", {2, 4}},
      {"smpte240m", {2, 5}},
      {"bt2020", {2, 6}},
      {"bt2020-10", {2, 6}},
      {"bt2100-pq", {2, 6}},
      {"bt2100-hlg", {2, 6}},
  });
  for (const auto& [known, colorimetry] : names) {
    if (name == known)
      return colorimetry;
  }
  // The last two are the transfer function and the primaries.
  std::array<unsigned, 4> numbers{};
  const char* next = name.begin();
  for (unsigned& number : numbers) {
    const auto [end, failure] = std::from_chars(next, name.end(), number);
    const bool is_last = &number == &numbers.back();
    if (failure != std::errc() || (end == name.end()) != is_last || (!is_last && *end != ':'))
      return std::nullopt;
    next = is_last ? end : end + 1;
  }
  if (numbers[0] > 2 || numbers[1] > 6)
    return std::nullopt;
  return Colorimetry{numbers[0], numbers[1]};
}

}  // namespace cudaipc::wire
