// SPDX-License-Identifier: LGPL-2.1-or-later
// What both elements' properties have in common.
#pragma once

#include <gst/gst.h>

#include <initializer_list>
#include <string>

#include "common/ref.h"
#include "os/location.h"

namespace cudaipc::gst {

inline constexpr auto read_only = GParamFlags(G_PARAM_READABLE | G_PARAM_STATIC_STRINGS);
inline constexpr auto until_ready =
    GParamFlags(G_PARAM_READWRITE | G_PARAM_STATIC_STRINGS | GST_PARAM_MUTABLE_READY);
inline constexpr auto any_time =
    GParamFlags(G_PARAM_READWRITE | G_PARAM_STATIC_STRINGS | GST_PARAM_MUTABLE_PLAYING);

inline constexpr const char* default_address = "/tmp/gst.cuda.ipc";

inline GParamSpec* address_spec() {
  return g_param_spec_string("address", "Address", "Socket path, or @name for an abstract socket",
                             default_address, until_ready);
}

inline GParamSpec* device_id_spec(const char* meaning) {
  return g_param_spec_int("cuda-device-id", "CUDA device", meaning, -1, G_MAXINT, -1, until_ready);
}

// An enumeration that is part of the plugin's API. The values must live for ever.
inline GType register_enum(const char* type_name, const GEnumValue* values) {
  const GType type = g_enum_register_static(type_name, values);
  gst_type_mark_as_plugin_api(type, {});
  return type;
}

// A property of an enumeration that no other property has.
inline GParamSpec* enum_spec(const char* name, const char* nick, const char* meaning,
                             const char* type_name, const GEnumValue* values, gint default_value) {
  return g_param_spec_enum(name, nick, meaning, register_enum(type_name, values), default_value,
                           until_ready);
}

enum class BackendChoice { automatic, cuda, host };

inline std::string string_of(const GValue* value) {
  const char* text = g_value_get_string(value);
  return text ? text : "";
}

// The fields of `stats` that both elements have.
struct CommonStats {
  guint64 frames = 0;
  guint64 skipped = 0;
  guint64 copied = 0;
  guint64 held = 0;
  guint64 pool_bytes = 0;
  const char* backend = "none";

  void add_to(GstStructure* stats) const {
    gst_structure_set(stats, "frames", G_TYPE_UINT64, frames, "skipped", G_TYPE_UINT64, skipped,
                      "copied", G_TYPE_UINT64, copied, "held", G_TYPE_UINT64, held, "pool-bytes",
                      G_TYPE_UINT64, pool_bytes, "backend", G_TYPE_STRING, backend, nullptr);
  }
};

}  // namespace cudaipc::gst
