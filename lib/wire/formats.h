// SPDX-License-Identifier: LGPL-2.1-or-later
// The one table of raw video formats, for the C API, the Python package and the elements.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string_view>

namespace cudaipc::wire {

struct PlaneFormat {
  uint8_t channels = 0;  // 0 ends the planes.
  uint8_t columns_shared = 1;
  uint8_t rows_shared = 1;

  constexpr uint64_t width(uint32_t picture_width) const {
    return (uint64_t{picture_width} + columns_shared - 1) / columns_shared;
  }
  constexpr uint64_t height(uint32_t picture_height) const {
    return (uint64_t{picture_height} + rows_shared - 1) / rows_shared;
  }
  constexpr bool operator==(const PlaneFormat&) const = default;
};

struct Format {
  std::string_view name;  // GStreamer's.
  // The minor version of GStreamer from which nvcodec takes it as CUDA memory, or 0.
  uint8_t cuda_since = 0;
  // Without these, programs get its planes as rows of bytes, and cannot publish it.
  uint8_t sample_bytes = 0;
  std::array<PlaneFormat, 4> planes{};

  constexpr bool has_planes() const { return planes[0].channels > 0; }
  // Its planes are alike, and so make one array with the channels first.
  constexpr bool is_stack() const { return planes[1].channels > 0 && planes[1] == planes[0]; }
};

inline constexpr auto formats = [] {
  constexpr PlaneFormat full{1};
  constexpr PlaneFormat three{3};
  constexpr PlaneFormat four{4};
  constexpr PlaneFormat half{1, 2, 1};
  constexpr PlaneFormat quarter{1, 2, 2};
  constexpr PlaneFormat chroma_pairs{2, 2, 2};
  constexpr PlaneFormat pixel_pairs{4, 2, 1};
  return std::to_array<Format>({
      {"RGB", 24, 1, {three}},
      {"BGR", 24, 1, {three}},
      {"RGBA", 24, 1, {four}},
      {"BGRA", 24, 1, {four}},
      {"ARGB", 24, 1, {four}},
      {"ABGR", 24, 1, {four}},
      {"RGBx", 24, 1, {four}},
      {"BGRx", 24, 1, {four}},
      {"xRGB", 0, 1, {four}},
      {"xBGR", 0, 1, {four}},
      {"RGBP", 24, 1, {full, full, full}},
      {"BGRP", 24, 1, {full, full, full}},
      {"GBR", 24, 1, {full, full, full}},
      {"GBRA", 24, 1, {full, full, full, full}},
      {"GRAY8", 0, 1, {full}},
      {"GRAY16_LE", 0, 2, {full}},
      {"NV12", 24, 1, {full, chroma_pairs}},
      {"NV21", 24, 1, {full, chroma_pairs}},
      {"P010_10LE", 24, 2, {full, chroma_pairs}},
      {"P016_LE", 24, 2, {full, chroma_pairs}},
      {"I420", 24, 1, {full, quarter, quarter}},
      {"YV12", 24, 1, {full, quarter, quarter}},
      {"I420_10LE", 24, 2, {full, quarter, quarter}},
      {"Y42B", 24, 1, {full, half, half}},
      {"Y444", 24, 1, {full, full, full}},
      {"Y444_16LE", 24, 2, {full, full, full}},
      {"YUY2", 24, 1, {pixel_pairs}},
      {"UYVY", 24, 1, {pixel_pairs}},
      {"P012_LE", 24},
      {"I420_12LE", 24},
      {"I422_10LE", 24},
      {"I422_12LE", 24},
      {"Y444_10LE", 24},
      {"Y444_12LE", 24},
      {"GBR_10LE", 24},
      {"GBR_12LE", 24},
      {"GBR_16LE", 24},
      {"BGR10A2_LE", 24},
      {"RGB10A2_LE", 24},
      {"VUYA", 26},
  });
}();

// One with no planes and no CUDA memory, if the name is not in the table.
constexpr Format format_named(std::string_view name) {
  const auto* found = std::ranges::find(formats, name, &Format::name);
  return found == formats.end() ? Format{name} : *found;
}

}  // namespace cudaipc::wire
