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
  std::string_view channels;  // What each channel of each plane has, with a space between planes.
  uint8_t depth = 8;
  bool is_at_top = false;  // Those are a sample's highest bits.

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
  constexpr PlaneFormat narrow{1, 4, 1};
  constexpr PlaneFormat tiny{1, 4, 4};
  constexpr PlaneFormat wide_pairs{2, 2, 1};
  return std::to_array<Format>({
      {"RGB", 24, 1, {three}, "RGB"},
      {"BGR", 24, 1, {three}, "BGR"},
      {"RGBA", 24, 1, {four}, "RGBA"},
      {"BGRA", 24, 1, {four}, "BGRA"},
      {"ARGB", 24, 1, {four}, "ARGB"},
      {"ABGR", 24, 1, {four}, "ABGR"},
      {"RGBx", 24, 1, {four}, "RGBx"},
      {"BGRx", 24, 1, {four}, "BGRx"},
      {"xRGB", 0, 1, {four}, "xRGB"},
      {"xBGR", 0, 1, {four}, "xBGR"},
      {"ABGR64_LE", 0, 2, {four}, "ABGR", 16},
      {"RGBP", 24, 1, {full, full, full}, "R G B"},
      {"BGRP", 24, 1, {full, full, full}, "B G R"},
      {"GBR", 24, 1, {full, full, full}, "G B R"},
      {"GBR_10LE", 24, 2, {full, full, full}, "G B R", 10},
      {"GBR_12LE", 24, 2, {full, full, full}, "G B R", 12},
      {"GBR_16LE", 24, 2, {full, full, full}, "G B R", 16},
      {"GBRA", 24, 1, {full, full, full, full}, "G B R A"},
      {"GRAY8", 0, 1, {full}, "Y"},
      {"GRAY10_LE16", 0, 2, {full}, "Y", 10},
      {"GRAY16_LE", 0, 2, {full}, "Y", 16},
      {"NV12", 24, 1, {full, chroma_pairs}, "Y UV"},
      {"NV21", 24, 1, {full, chroma_pairs}, "Y VU"},
      {"NV16", 0, 1, {full, wide_pairs}, "Y UV"},
      {"NV61", 0, 1, {full, wide_pairs}, "Y VU"},
      {"NV24", 0, 1, {full, {2}}, "Y UV"},
      {"P010_10LE", 24, 2, {full, chroma_pairs}, "Y UV", 10, true},
      {"P012_LE", 24, 2, {full, chroma_pairs}, "Y UV", 12, true},
      {"P016_LE", 24, 2, {full, chroma_pairs}, "Y UV", 16},
      {"I420", 24, 1, {full, quarter, quarter}, "Y U V"},
      {"YV12", 24, 1, {full, quarter, quarter}, "Y V U"},
      {"I420_10LE", 24, 2, {full, quarter, quarter}, "Y U V", 10},
      {"I420_12LE", 24, 2, {full, quarter, quarter}, "Y U V", 12},
      {"Y42B", 24, 1, {full, half, half}, "Y U V"},
      {"I422_10LE", 24, 2, {full, half, half}, "Y U V", 10},
      {"I422_12LE", 24, 2, {full, half, half}, "Y U V", 12},
      {"Y444", 24, 1, {full, full, full}, "Y U V"},
      {"Y444_10LE", 24, 2, {full, full, full}, "Y U V", 10},
      {"Y444_12LE", 24, 2, {full, full, full}, "Y U V", 12},
      {"Y444_16LE", 24, 2, {full, full, full}, "Y U V", 16},
      {"Y41B", 0, 1, {full, narrow, narrow}, "Y U V"},
      {"YUV9", 0, 1, {full, tiny, tiny}, "Y U V"},
      {"A420", 0, 1, {full, quarter, quarter, full}, "Y U V A"},
      {"A420_10LE", 0, 2, {full, quarter, quarter, full}, "Y U V A", 10},
      {"A422_10LE", 0, 2, {full, half, half, full}, "Y U V A", 10},
      {"A444_10LE", 0, 2, {full, full, full, full}, "Y U V A", 10},
      {"A444_16LE", 0, 2, {full, full, full, full}, "Y U V A", 16},
      {"AYUV", 0, 1, {four}, "AYUV"},
      {"VUYA", 26, 1, {four}, "VUYA"},
      {"YUY2", 24, 1, {pixel_pairs}, "YUYV"},
      {"UYVY", 24, 1, {pixel_pairs}, "UYVY"},
      {"YVYU", 0, 1, {pixel_pairs}, "YVYU"},
      {"BGR10A2_LE", 24},
      {"RGB10A2_LE", 24},
  });
}();

// One with no planes and no CUDA memory, if the name is not in the table.
constexpr Format format_named(std::string_view name) {
  const auto* found = std::ranges::find(formats, name, &Format::name);
  return found == formats.end() ? Format{name} : *found;
}

}  // namespace cudaipc::wire
