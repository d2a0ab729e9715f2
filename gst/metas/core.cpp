// SPDX-License-Identifier: LGPL-2.1-or-later
// The metas of GStreamer's core, and those that bring their own encoding.

#include <gst/audio/audio.h>
#include <gst/video/video.h>

#include <array>

#include "metas/codec.h"
#include "translate/fields.h"
#include "translate/structures.h"

namespace cudaipc::gst {
namespace {

bool encode_reference_time(GstMeta* meta, MetaOutput& out) {
  const auto& reference = as<GstReferenceTimestampMeta>(meta);
  wire::Bytes info;
#if GST_CHECK_VERSION(1, 28, 0)
  if (reference.info)
    info = encode_structure(reference.info).value_or(info);
  if (reference.info && info.empty())
    out.left_out.emplace_back("reference timestamp info");
#endif
  out.write(take_string(gst_caps_to_string(reference.reference)), reference.timestamp,
            reference.duration, info);
  return true;
}

bool decode_reference_time(GstBuffer* buffer, wire::Reader& read) {
  const Ref<GstCaps> caps = parse_caps(read.next<std::string>());
  const auto [timestamp, duration] = read.next<std::array<uint64_t, 2>>();
  if (!caps || !GST_CLOCK_TIME_IS_VALID(timestamp))
    return false;
  [[maybe_unused]] auto* reference =
      gst_buffer_add_reference_timestamp_meta(buffer, caps.get(), timestamp, duration);
#if GST_CHECK_VERSION(1, 28, 0)
  if (const auto info = read.next<wire::ByteView>(); !info.empty())
    reference->info = decode_structure(info).release();
#endif
  return true;
}

bool encode_protection(GstMeta* meta, MetaOutput& out) {
  const auto info = encode_structure(as<GstProtectionMeta>(meta).info);
  if (info)
    out.write(*info);
  return info.has_value();
}

bool decode_protection(GstBuffer* buffer, wire::Reader& read) {
  Ref<GstStructure> info = decode_structure(read.next<wire::ByteView>());
  return info && gst_buffer_add_protection_meta(buffer, info.release());
}

#if GST_CHECK_VERSION(1, 24, 0)
bool is_serializable(const GstMeta* meta) {
  return meta->info->serialize_func != nullptr;
}

bool encode_serialized(GstMeta* meta, MetaOutput& out) {
  GByteArray* bytes = g_byte_array_new();
  const bool done = gst_meta_serialize_simple(meta, bytes);
  out.write(wire::Bytes(bytes->data, bytes->data + bytes->len));
  g_byte_array_unref(bytes);
  return done;
}

bool decode_serialized(GstBuffer* buffer, wire::Reader& read) {
  const auto bytes = read.next<wire::Bytes>();
  guint32 consumed = 0;
  GstMeta* meta =
      bytes.empty() ? nullptr : gst_meta_deserialize(buffer, bytes.data(), bytes.size(), &consumed);
  if (meta &&
      (meta->info->api == GST_VIDEO_META_API_TYPE || meta->info->api == GST_AUDIO_META_API_TYPE))
    throw Error(Errc::protocol, "a layout in a form that cannot be checked");
  return meta != nullptr;
}
#endif

}  // namespace

std::span<const MetaCodec> core_codecs() {
  // clang-format off
  static const auto codecs = std::to_array<MetaCodec>({
    {5, has_api<gst_reference_timestamp_meta_api_get_type>, encode_reference_time,
     decode_reference_time},
    {11, has_api<gst_protection_meta_api_get_type>, encode_protection, decode_protection},
#if GST_CHECK_VERSION(1, 24, 0)
    {10, is_serializable, encode_serialized, decode_serialized},
#endif
  });
  // clang-format on
  return codecs;
}

}  // namespace cudaipc::gst
