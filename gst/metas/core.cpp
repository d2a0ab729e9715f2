// SPDX-License-Identifier: LGPL-2.1-or-later
// The metas of GStreamer's core, and those that bring their own encoding.

#include <gst/audio/audio.h>
#include <gst/video/video.h>

#include <algorithm>
#include <array>
#include <mutex>

#include "metas/codec.h"
#include "stream/structures.h"

namespace cudaipc::gst {
namespace {

bool encode_reference_time(GstMeta* meta, MetaOutput& out) {
  const auto& reference = as<GstReferenceTimestampMeta>(meta);
  std::string info;
#if GST_CHECK_VERSION(1, 28, 0)
  if (reference.info)
    info = to_text(reference.info).value_or("");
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
  if (const auto info = read.next<std::string>(); !info.empty())
    reference->info = parse_structure(info).release();
#endif
  return true;
}

bool encode_protection(GstMeta* meta, MetaOutput& out) {
  const auto text = to_text(as<GstProtectionMeta>(meta).info);
  if (text)
    out.write(*text);
  return text.has_value();
}

bool decode_protection(GstBuffer* buffer, wire::Reader& read) {
  Ref<GstStructure> info = parse_structure(read.next<std::string>());
  return info && gst_buffer_add_protection_meta(buffer, info.release());
}

bool is_custom(const GstMeta* meta) {
  return gst_meta_info_is_custom(meta->info);
}

bool encode_custom(GstMeta* meta, MetaOutput& out) {
  const auto text = to_text(gst_custom_meta_get_structure(&as<GstCustomMeta>(meta)));
  std::vector<std::string> tags;
  for (const auto* tag = gst_meta_api_type_get_tags(meta->info->api); tag && *tag; ++tag)
    tags.emplace_back(*tag);
  if (text)
    out.write(std::string(g_type_name(meta->info->type)), tags, *text);
  return text.has_value();
}

// A consumer that only passes a meta on has never heard of it, so we register it. A GType is for
// ever, hence the limit.
bool ensure_custom_meta(const std::string& name, const std::vector<std::string>& tags) {
  static std::mutex mutex;  // Guards `room`. No lock of ours is taken under it.
  static int room = 256;
  const std::lock_guard lock(mutex);
  if (const GstMetaInfo* info = gst_meta_get_info(name.c_str()))
    return gst_meta_info_is_custom(info);

  const auto fits_a_type_name = [](char c) { return g_ascii_isalnum(c) || strchr("-_+", c); };
  if (name.size() < 3 || name.size() > wire::max_name_size || !g_ascii_isalpha(name.front()) ||
      !std::ranges::all_of(name, fits_a_type_name) || g_type_from_name(name.c_str()) ||
      g_type_from_name((name + "-api").c_str()) || tags.size() > 32 || room == 0)
    return false;
  --room;
  std::vector<const char*> list;
  list.reserve(tags.size() + 1);
  for (const std::string& tag : tags)
    list.push_back(tag.c_str());
  list.push_back(nullptr);
  return gst_meta_register_custom(name.c_str(), list.data(), nullptr, nullptr, nullptr);
}

bool decode_custom(GstBuffer* buffer, wire::Reader& read) {
  const auto name = read.next<std::string>();
  const auto tags = read.next<std::vector<std::string>>();
  const Ref<GstStructure> fields = parse_structure(read.next<std::string>());
  if (!fields || !ensure_custom_meta(name, tags))
    return false;
  GstStructure* target =
      gst_custom_meta_get_structure(gst_buffer_add_custom_meta(buffer, name.c_str()));
  for (int i = 0; i < gst_structure_n_fields(fields.get()); ++i) {
    const char* field = gst_structure_nth_field_name(fields.get(), i);
    gst_structure_set_value(target, field, gst_structure_get_value(fields.get(), field));
  }
  return true;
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
    {8, is_custom, encode_custom, decode_custom},
#if GST_CHECK_VERSION(1, 24, 0)
    {10, is_serializable, encode_serialized, decode_serialized},
#endif
  });
  // clang-format on
  return codecs;
}

}  // namespace cudaipc::gst
