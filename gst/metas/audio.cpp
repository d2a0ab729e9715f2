// SPDX-License-Identifier: LGPL-2.1-or-later
// The metas of gstreamer-audio.

#include <gst/audio/audio.h>

#include <algorithm>
#include <array>

#include "metas/codec.h"
#include "translate/structures.h"

namespace cudaipc::gst {
namespace {

constexpr size_t max_channels = 64;

// GStreamer asserts that planes lie inside the buffer, and apart.
void check_planes(GstBuffer* buffer, std::vector<gsize> offsets, gsize plane_size) {
  std::ranges::sort(offsets);
  offsets.push_back(gst_buffer_get_size(buffer));
  const auto overlap = [=](gsize start, gsize next) {
    return start > next || next - start < plane_size;
  };
  if (std::ranges::adjacent_find(offsets, overlap) != offsets.end())
    throw Error(Errc::protocol, "an audio layout that reaches beyond its frame");
}

bool encode_audio(GstMeta* meta, MetaOutput& out) {
  const auto& audio = as<GstAudioMeta>(meta);
  const Ref<GstCaps> caps(gst_audio_info_to_caps(&audio.info));
  if (!caps)
    return false;
  const int planes = audio.offsets ? audio.info.channels : 0;
  out.write(take_string(gst_caps_to_string(caps.get())), uint64_t{audio.samples},
            std::vector<uint64_t>(audio.offsets, audio.offsets + planes));
  return true;
}

bool decode_audio(GstBuffer* buffer, wire::Reader& read) {
  const Ref<GstCaps> caps = parse_caps(read.next<std::string>());
  const auto samples = read.next<uint64_t>();
  auto offsets = read.next<std::vector<gsize>>();
  GstAudioInfo info;
  if (!caps || !gst_caps_is_fixed(caps.get()) || !gst_audio_info_from_caps(&info, caps.get()) ||
      info.bpf <= 0)
    return false;

  const gsize size = gst_buffer_get_size(buffer);
  const bool is_planar = info.layout == GST_AUDIO_LAYOUT_NON_INTERLEAVED;
  const gsize plane_size = samples * static_cast<gsize>(info.bpf / info.channels);
  if (samples > size / info.bpf || offsets.size() != (is_planar ? size_t(info.channels) : 0))
    throw Error(Errc::protocol, "an audio layout that reaches beyond its frame");
  check_planes(buffer, offsets, plane_size);
  return gst_buffer_add_audio_meta(buffer, &info, samples, is_planar ? offsets.data() : nullptr);
}

bool encode_clipping(GstMeta* meta, MetaOutput& out) {
  const auto& clipping = as<GstAudioClippingMeta>(meta);
  out.write(clipping.format, clipping.start, clipping.end);
  return true;
}

bool decode_clipping(GstBuffer* buffer, wire::Reader& read) {
  const auto format = read.next<uint32_t>();
  const auto [start, end] = read.next<std::array<uint64_t, 2>>();
  return format != GST_FORMAT_UNDEFINED && format <= GST_FORMAT_PERCENT &&
         gst_buffer_add_audio_clipping_meta(buffer, static_cast<GstFormat>(format), start, end);
}

bool encode_level(GstMeta* meta, MetaOutput& out) {
  const auto& level = as<GstAudioLevelMeta>(meta);
  out.write(level.level, level.voice_activity != FALSE);
  return true;
}

bool decode_level(GstBuffer* buffer, wire::Reader& read) {
  const auto level = read.next<uint8_t>();
  return gst_buffer_add_audio_level_meta(buffer, level, read.next<bool>());
}

bool encode_downmix(GstMeta* meta, MetaOutput& out) {
  const auto& mix = as<GstAudioDownmixMeta>(meta);
  std::vector<float> matrix;
  for (const gfloat* row : std::span(mix.matrix, static_cast<size_t>(mix.to_channels)))
    matrix.insert(matrix.end(), row, row + mix.from_channels);
  out.write(std::vector<int32_t>(mix.from_position, mix.from_position + mix.from_channels),
            std::vector<int32_t>(mix.to_position, mix.to_position + mix.to_channels), matrix);
  return true;
}

std::vector<GstAudioChannelPosition> read_positions(wire::Reader& read) {
  std::vector<GstAudioChannelPosition> positions;
  for (const int32_t position : read.next<std::vector<int32_t>>()) {
    if (position < GST_AUDIO_CHANNEL_POSITION_NONE || position >= int32_t{max_channels} / 2)
      return {};
    positions.push_back(static_cast<GstAudioChannelPosition>(position));
  }
  return positions;
}

bool decode_downmix(GstBuffer* buffer, wire::Reader& read) {
  const auto from = read_positions(read);
  const auto to = read_positions(read);
  const auto matrix = read.next<std::vector<float>>();
  if (matrix.empty() || matrix.size() != from.size() * to.size() ||
      std::max(from.size(), to.size()) > max_channels)
    return false;
  std::vector<const gfloat*> rows;
  for (size_t at = 0; at < matrix.size(); at += from.size())
    rows.push_back(&matrix[at]);
  return gst_buffer_add_audio_downmix_meta(buffer, from.data(), static_cast<gint>(from.size()),
                                           to.data(), static_cast<gint>(to.size()), rows.data());
}

#if GST_CHECK_VERSION(1, 24, 0)
bool encode_dsd(GstMeta* meta, MetaOutput& out) {
  const auto& dsd = as<GstDsdPlaneOffsetMeta>(meta);
  out.write(uint64_t{dsd.num_bytes_per_channel},
            std::vector<uint64_t>(dsd.offsets, dsd.offsets + dsd.num_channels));
  return true;
}

bool decode_dsd(GstBuffer* buffer, wire::Reader& read) {
  const auto plane_size = read.next<uint64_t>();
  auto offsets = read.next<std::vector<gsize>>();
  check_planes(buffer, offsets, plane_size);
  return !offsets.empty() && offsets.size() <= max_channels &&
         gst_buffer_add_dsd_plane_offset_meta(buffer, static_cast<gint>(offsets.size()), plane_size,
                                              offsets.data());
}
#endif

}  // namespace

std::span<const MetaCodec> audio_codecs() {
  // clang-format off
  static const auto codecs = std::to_array<MetaCodec>({
    {6, has_api<gst_audio_meta_api_get_type>, encode_audio, decode_audio},
    {12, has_api<gst_audio_clipping_meta_api_get_type>, encode_clipping, decode_clipping},
    {13, has_api<gst_audio_level_meta_api_get_type>, encode_level, decode_level},
    {14, has_api<gst_audio_downmix_meta_api_get_type>, encode_downmix, decode_downmix},
#if GST_CHECK_VERSION(1, 24, 0)
    {15, has_api<gst_dsd_plane_offset_meta_api_get_type>, encode_dsd, decode_dsd},
#endif
  });
  // clang-format on
  return codecs;
}

}  // namespace cudaipc::gst
