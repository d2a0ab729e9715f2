// SPDX-License-Identifier: LGPL-2.1-or-later
// The metas of gstreamer-video that describe a picture's content.

#include <gst/video/video.h>

#include <algorithm>
#include <array>

#include "common/ref.h"
#include "metas/codec.h"

namespace cudaipc::gst {
namespace {

bool encode_crop(GstMeta* meta, MetaOutput& out) {
  const auto& crop = as<GstVideoCropMeta>(meta);
  out.write(crop.x, crop.y, crop.width, crop.height);
  return true;
}

bool decode_crop(GstBuffer* buffer, wire::Reader& read) {
  GstVideoCropMeta* crop = gst_buffer_add_video_crop_meta(buffer);
  read(crop->x, crop->y, crop->width, crop->height);
  return true;
}

bool encode_timecode(GstMeta* meta, MetaOutput& out) {
  const GstVideoTimeCode& code = as<GstVideoTimeCodeMeta>(meta).tc;
  GDateTime* jam = code.config.latest_daily_jam;
  out.write(code.config.fps_n, code.config.fps_d, code.config.flags, code.hours, code.minutes,
            code.seconds, code.frames, code.field_count,
            jam ? take_string(g_date_time_format_iso8601(jam)) : std::string());
  return true;
}

bool decode_timecode(GstBuffer* buffer, wire::Reader& read) {
  const auto [fps_n, fps_d, flags, hours, minutes, seconds, frames, fields] =
      read.next<std::array<uint32_t, 8>>();
  const auto jam_text = read.next<std::string>();
  if (fps_d == 0 && fps_n != 0)
    return false;
  GDateTime* jam = g_date_time_new_from_iso8601(jam_text.c_str(), nullptr);
  constexpr uint32_t known_flags =
      GST_VIDEO_TIME_CODE_FLAGS_DROP_FRAME | GST_VIDEO_TIME_CODE_FLAGS_INTERLACED;
  const bool added = gst_buffer_add_video_time_code_meta_full(
      buffer, fps_n, fps_d, jam, static_cast<GstVideoTimeCodeFlags>(flags & known_flags), hours,
      minutes, seconds, frames, fields);
  if (jam)
    g_date_time_unref(jam);
  return added;
}

bool encode_caption(GstMeta* meta, MetaOutput& out) {
  const auto& caption = as<GstVideoCaptionMeta>(meta);
  out.write(caption.caption_type, wire::Bytes(caption.data, caption.data + caption.size));
  return true;
}

bool decode_caption(GstBuffer* buffer, wire::Reader& read) {
  const auto type = read.next<uint32_t>();
  const auto data = read.next<wire::Bytes>();
  return !data.empty() && type > 0 && type <= GST_VIDEO_CAPTION_TYPE_CEA708_CDP &&
         gst_buffer_add_video_caption_meta(buffer, static_cast<GstVideoCaptionType>(type),
                                           data.data(), data.size());
}

bool encode_afd(GstMeta* meta, MetaOutput& out) {
  const auto& afd = as<GstVideoAFDMeta>(meta);
  out.write(afd.field, static_cast<uint8_t>(afd.spec), static_cast<uint8_t>(afd.afd));
  return true;
}

bool decode_afd(GstBuffer* buffer, wire::Reader& read) {
  const auto [field, spec, value] = read.next<std::array<uint8_t, 3>>();
  if (field > 1 || spec > GST_VIDEO_AFD_SPEC_SMPTE_ST2016_1 || value > 15)
    return false;
  // The function refuses reserved values, which a parser may have put there all the same.
  GstVideoAFDMeta* afd = gst_buffer_add_video_afd_meta(
      buffer, field, static_cast<GstVideoAFDSpec>(spec), GST_VIDEO_AFD_4_3_FULL_16_9_FULL);
  afd->afd = static_cast<GstVideoAFDValue>(value);
  return true;
}

bool encode_bar(GstMeta* meta, MetaOutput& out) {
  const auto& bar = as<GstVideoBarMeta>(meta);
  out.write(bar.field, bar.is_letterbox != FALSE, bar.bar_data1, bar.bar_data2);
  return true;
}

bool decode_bar(GstBuffer* buffer, wire::Reader& read) {
  const auto field = read.next<uint8_t>();
  const bool is_letterbox = read.next<bool>();
  const auto [first, second] = read.next<std::array<uint32_t, 2>>();
  return field <= 1 && gst_buffer_add_video_bar_meta(buffer, field, is_letterbox, first, second);
}

bool encode_affine(GstMeta* meta, MetaOutput& out) {
  out.write(std::to_array(as<GstVideoAffineTransformationMeta>(meta).matrix));
  return true;
}

bool decode_affine(GstBuffer* buffer, wire::Reader& read) {
  const auto matrix = read.next<std::array<float, 16>>();
  std::ranges::copy(matrix, gst_buffer_add_video_affine_transformation_meta(buffer)->matrix);
  return true;
}

#if GST_CHECK_VERSION(1, 22, 0)
bool encode_sei(GstMeta* meta, MetaOutput& out) {
  const auto& sei = as<GstVideoSEIUserDataUnregisteredMeta>(meta);
  out.write(std::to_array(sei.uuid), wire::Bytes(sei.data, sei.data + sei.size));
  return true;
}

bool decode_sei(GstBuffer* buffer, wire::Reader& read) {
  auto uuid = read.next<std::array<uint8_t, 16>>();
  auto data = read.next<wire::Bytes>();
  // The function wants a pointer even for no data.
  return gst_buffer_add_video_sei_user_data_unregistered_meta(
      buffer, uuid.data(), data.empty() ? uuid.data() : data.data(), data.size());
}
#endif

#if GST_CHECK_VERSION(1, 24, 0)
// The low byte of the count says how many words there are. The rest is parity.
constexpr unsigned word_count_mask = 0xff;

bool encode_ancillary(GstMeta* meta, MetaOutput& out) {
  const auto& a = as<GstAncillaryMeta>(meta);
  const size_t words = a.data ? a.data_count & word_count_mask : 0;
  out.write(static_cast<uint8_t>(a.field), a.c_not_y_channel != FALSE, a.line, a.offset, a.DID,
            a.SDID_block_number, a.data_count, a.checksum,
            std::vector<uint16_t>(a.data, a.data + words));
  return true;
}

bool decode_ancillary(GstBuffer* buffer, wire::Reader& read) {
  const auto field = read.next<uint8_t>();
  const bool is_chroma = read.next<bool>();
  const auto [line, offset, did, sdid, count, checksum] = read.next<std::array<uint16_t, 6>>();
  const auto words = read.next<std::vector<uint16_t>>();
  if (field > GST_ANCILLARY_META_FIELD_INTERLACED_SECOND ||
      words.size() != (count & word_count_mask))
    return false;
  GstAncillaryMeta* a = gst_buffer_add_ancillary_meta(buffer);
  a->field = static_cast<GstAncillaryMetaField>(field);
  a->c_not_y_channel = is_chroma;
  std::tie(a->line, a->offset, a->DID, a->SDID_block_number, a->data_count, a->checksum) =
      std::tie(line, offset, did, sdid, count, checksum);
  a->data = static_cast<guint16*>(g_memdup2(words.data(), words.size() * sizeof(guint16)));
  return true;
}
#endif

}  // namespace

std::span<const MetaCodec> video_codecs() {
  // clang-format off
  static const auto codecs = std::to_array<MetaCodec>({
    {wire::MetaRecord::crop_kind, has_api<gst_video_crop_meta_api_get_type>, encode_crop, decode_crop},
    {3, has_api<gst_video_time_code_meta_api_get_type>, encode_timecode, decode_timecode},
    {4, has_api<gst_video_caption_meta_api_get_type>, encode_caption, decode_caption},
    {16, has_api<gst_video_afd_meta_api_get_type>, encode_afd, decode_afd},
    {17, has_api<gst_video_bar_meta_api_get_type>, encode_bar, decode_bar},
    {18, has_api<gst_video_affine_transformation_meta_api_get_type>, encode_affine, decode_affine},
#if GST_CHECK_VERSION(1, 22, 0)
    {19, has_api<gst_video_sei_user_data_unregistered_meta_api_get_type>, encode_sei, decode_sei},
#endif
#if GST_CHECK_VERSION(1, 24, 0)
    {20, has_api<gst_ancillary_meta_api_get_type>, encode_ancillary, decode_ancillary},
#endif
  });
  // clang-format on
  return codecs;
}

}  // namespace cudaipc::gst
