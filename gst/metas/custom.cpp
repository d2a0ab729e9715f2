// SPDX-License-Identifier: LGPL-2.1-or-later
// Custom metas: a name that somebody has registered, and a structure.

#include <algorithm>
#include <mutex>

#include "metas/codec.h"
#include "stream/app_meta.h"
#include "translate/fields.h"

namespace cudaipc::gst {
namespace {

// A registration never changes or ends, so each thread remembers those that it has met.
struct Registration {
  const GstMetaInfo* info;
  std::string name;
  std::vector<std::string> tags;
};

thread_local std::vector<Registration> met;

const Registration& remember(const GstMetaInfo* info) {
  Registration found{info, g_type_name(info->type), {}};
  for (const auto* tag = gst_meta_api_type_get_tags(info->api); tag && *tag; ++tag)
    found.tags.emplace_back(*tag);
  return met.emplace_back(std::move(found));
}

Names names_in(std::string_view meta) {
  return meta == app_meta_name ? Names::spelt : Names::as_they_are;
}

bool is_custom(const GstMeta* meta) {
  return gst_meta_info_is_custom(meta->info);
}

[[gnu::hot]] bool encode_custom(GstMeta* meta, MetaOutput& out) {
  const auto known = std::ranges::find(met, meta->info, &Registration::info);
  const Registration& registration = known != met.end() ? *known : remember(meta->info);
  const auto fields = encode_fields(gst_custom_meta_get_structure(&as<GstCustomMeta>(meta)),
                                    names_in(registration.name));
  if (fields)
    out.write(wire::CustomMeta{registration.name, registration.tags, *fields});
  return fields.has_value();
}

// A consumer that only passes a meta on has never heard of it, so we register it. A GType is for
// ever, hence the limit.
const GstMetaInfo* find_or_register(const std::string& name, const std::vector<std::string>& tags) {
  static std::mutex mutex;  // Guards `room`. No lock of ours is taken under it.
  static int room = 256;
  const std::lock_guard lock(mutex);
  if (const GstMetaInfo* info = gst_meta_get_info(name.c_str()))
    return gst_meta_info_is_custom(info) ? info : nullptr;

  const auto fits_a_type_name = [](char c) { return g_ascii_isalnum(c) || strchr("-_+", c); };
  if (name.size() < 3 || name.size() > wire::max_name_size || !g_ascii_isalpha(name.front()) ||
      !std::ranges::all_of(name, fits_a_type_name) || g_type_from_name(name.c_str()) ||
      g_type_from_name((name + "-api").c_str()) || tags.size() > 32 || room == 0)
    return nullptr;
  --room;
  std::vector<const char*> list;
  list.reserve(tags.size() + 1);
  for (const std::string& tag : tags)
    list.push_back(tag.c_str());
  list.push_back(nullptr);
  return gst_meta_register_custom(name.c_str(), list.data(), nullptr, nullptr, nullptr);
}

[[gnu::hot]] const GstMetaInfo* info_named(std::string_view name,
                                           const std::vector<std::string>& tags) {
  if (const auto known = std::ranges::find(met, name, &Registration::name); known != met.end())
    return known->info;
  const GstMetaInfo* info = find_or_register(std::string(name), tags);
  return info ? remember(info).info : nullptr;
}

[[gnu::hot]] bool decode_custom(GstBuffer* buffer, wire::Reader& read) {
  const auto [name, tags, fields] = read.next<wire::CustomMeta>();
  const GstMetaInfo* info = info_named(name, tags);
  GstMeta* meta = info ? gst_buffer_add_meta(buffer, info, nullptr) : nullptr;
  if (meta && !decode_fields(fields, names_in(name),
                             gst_custom_meta_get_structure(&as<GstCustomMeta>(meta))))
    gst_buffer_remove_meta(buffer, std::exchange(meta, nullptr));
  return meta != nullptr;
}

}  // namespace

const MetaCodec custom_codec{wire::MetaRecord::custom_kind, is_custom, encode_custom,
                             decode_custom};

}  // namespace cudaipc::gst
