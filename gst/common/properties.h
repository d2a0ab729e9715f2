// SPDX-License-Identifier: LGPL-2.1-or-later
// The elements' properties, made from a list of options. See stream/options.h.
#pragma once

#include <gst/gst.h>

#include <string>

#include "common/ref.h"
#include "stream/options.h"

namespace cudaipc::gst {

inline constexpr auto read_only = GParamFlags(G_PARAM_READABLE | G_PARAM_STATIC_STRINGS);
inline constexpr auto until_ready =
    GParamFlags(G_PARAM_READWRITE | G_PARAM_STATIC_STRINGS | GST_PARAM_MUTABLE_READY);
inline constexpr auto any_time =
    GParamFlags(G_PARAM_READWRITE | G_PARAM_STATIC_STRINGS | GST_PARAM_MUTABLE_PLAYING);

// Both elements may have an option of the same enumeration.
inline GType enum_type_for(const Option& option) {
  if (const GType known = g_type_from_name(option.type_name))
    return known;
  GEnumValue* values = g_new0(GEnumValue, option.choices.size() + 1);  // They must live for ever.
  for (size_t i = 0; i < option.choices.size(); ++i)
    values[i] = {static_cast<gint>(i), option.choices[i].meaning, option.choices[i].name};
  const GType type = g_enum_register_static(option.type_name, values);
  gst_type_mark_as_plugin_api(type, {});
  return type;
}

template <class Value>
GParamSpec* spec_for(const Option& o, const Value& usual) {
  const auto least = static_cast<int64_t>(o.least);
  const auto most = static_cast<int64_t>(o.most);
  if constexpr (std::is_enum_v<Value>)
    return g_param_spec_enum(o.name, o.nick, o.meaning, enum_type_for(o), static_cast<gint>(usual),
                             until_ready);
  else if constexpr (std::is_same_v<Value, std::string>)
    return g_param_spec_string(o.name, o.nick, o.meaning, usual.c_str(), until_ready);
  else if constexpr (std::is_same_v<Value, bool>)
    return g_param_spec_boolean(o.name, o.nick, o.meaning, usual, until_ready);
  else if constexpr (std::is_same_v<Value, uint64_t>)
    return g_param_spec_uint64(o.name, o.nick, o.meaning, 0, G_MAXUINT64, usual, until_ready);
  else if constexpr (std::is_same_v<Value, int>)
    return g_param_spec_int(o.name, o.nick, o.meaning, least, most, usual, until_ready);
  else if (std::is_integral_v<Value> || o.is_whole)
    return g_param_spec_uint(o.name, o.nick, o.meaning, least, most, static_cast<guint>(usual),
                             until_ready);
  else
    return g_param_spec_double(o.name, o.nick, o.meaning, o.least, o.most, usual, until_ready);
}

// The options have the ids from this one on, so that an element can have other properties.
inline constexpr guint first_option = 16;

template <class Settings>
void install_options(GObjectClass* klass) {
  const Settings defaults{};
  guint id = first_option;
  Settings::options(defaults, [&](const auto& usual, const Option& option) {
    g_object_class_install_property(klass, id++, spec_for(option, usual));
  });
}

template <class Settings>
void set_option(Settings& settings, guint id, const GValue* from) {
  Settings::options(settings, [&]<class Value>(Value& value, const Option&) {
    if (id-- != first_option)
      return;
    if constexpr (std::is_enum_v<Value>)
      value = static_cast<Value>(g_value_get_enum(from));
    else if constexpr (std::is_same_v<Value, std::string>)
      value = g_value_get_string(from) ? g_value_get_string(from) : "";
    else if constexpr (std::is_same_v<Value, bool>)
      value = g_value_get_boolean(from);
    else if constexpr (std::is_same_v<Value, uint64_t>)
      value = g_value_get_uint64(from);
    else if constexpr (std::is_same_v<Value, int>)
      value = g_value_get_int(from);
    else
      value = G_VALUE_HOLDS_UINT(from) ? g_value_get_uint(from)
                                       : static_cast<Value>(g_value_get_double(from));
  });
}

template <class Settings>
void get_option(const Settings& settings, guint id, GValue* to) {
  Settings::options(settings, [&]<class Value>(const Value& value, const Option&) {
    if (id-- != first_option)
      return;
    if constexpr (std::is_enum_v<Value>)
      g_value_set_enum(to, static_cast<gint>(value));
    else if constexpr (std::is_same_v<Value, std::string>)
      g_value_set_string(to, value.c_str());
    else if constexpr (std::is_same_v<Value, bool>)
      g_value_set_boolean(to, value);
    else if constexpr (std::is_same_v<Value, uint64_t>)
      g_value_set_uint64(to, value);
    else if constexpr (std::is_same_v<Value, int>)
      g_value_set_int(to, value);
    else if (G_VALUE_HOLDS_UINT(to))
      g_value_set_uint(to, static_cast<guint>(value));
    else
      g_value_set_double(to, value);
  });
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
