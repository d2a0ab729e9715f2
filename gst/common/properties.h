// SPDX-License-Identifier: LGPL-2.1-or-later
// The elements' properties, made from a list of options. See stream/options.h.
#pragma once

#include <gst/gst.h>

#include <cstring>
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

inline std::string with_commas(const std::vector<std::string>& items) {
  std::string text;
  for (const std::string& item : items)
    text.append(text.empty() ? "" : ",").append(item);
  return text;
}

// A time is a number of its unit. Calls `use` with an option's value as its property has it.
template <class Value, class Use>
auto as_property(const Value& value, const Option& option, const Use& use) {
  if constexpr (std::is_same_v<Value, std::optional<Duration>>)
    return as_property(value.value_or(from_seconds(option.usual)), option, use);
  else if constexpr (is_optional<Value>)
    return use(value.value_or(static_cast<typename Value::value_type>(option.usual)));
  else if constexpr (std::is_same_v<Value, std::vector<std::string>>)
    return use(with_commas(value));
  else if constexpr (!std::is_same_v<Value, Duration>)
    return use(value);
  else if (option.unit == Option::Unit::nanoseconds)
    return use(value == Duration::max() ? G_MAXUINT64 : static_cast<guint64>(value.count()));
  else
    return option.unit == Option::Unit::seconds ? use(seconds(value))
                                                : use(static_cast<guint>(seconds(value)));
}

template <class Value>
GParamSpec* spec_for(const Option& o, const Value& usual) {
  const GParamFlags flags = o.may_change ? any_time : until_ready;
  if constexpr (std::is_enum_v<Value>)
    return g_param_spec_enum(o.name, o.nick, o.meaning, enum_type_for(o), static_cast<gint>(usual),
                             flags);
  else if constexpr (std::is_same_v<Value, std::string>)
    return g_param_spec_string(o.name, o.nick, o.meaning, usual.c_str(), flags);
  else if constexpr (std::is_same_v<Value, bool>)
    return g_param_spec_boolean(o.name, o.nick, o.meaning, usual, flags);
  else if constexpr (std::is_same_v<Value, guint64>)
    return g_param_spec_uint64(o.name, o.nick, o.meaning, 0, G_MAXUINT64, usual, flags);
  else if constexpr (std::is_same_v<Value, gint>)
    return g_param_spec_int(o.name, o.nick, o.meaning, gint(o.least), gint(o.most), usual, flags);
  else if constexpr (std::is_same_v<Value, guint>)
    return g_param_spec_uint(o.name, o.nick, o.meaning, guint(o.least), guint(o.most), usual,
                             flags);
  else
    return g_param_spec_double(o.name, o.nick, o.meaning, o.least, o.most, usual, flags);
}

// The options have the ids from this one on, so that an element can have other properties.
inline constexpr guint first_option = 16;

template <class Settings>
void install_options(GObjectClass* klass) {
  const Settings defaults{};
  guint id = first_option;
  Settings::options(defaults, [&](const auto& value, const Option& option) {
    g_object_class_install_property(klass, id++, as_property(value, option, [&](const auto& usual) {
                                      return spec_for(option, usual);
                                    }));
  });
}

template <class Value>
void read_property(const GValue* from, Value& value) {
  if constexpr (is_optional<Value>)
    read_property(from, value.emplace());
  else if constexpr (std::is_same_v<Value, std::string>)
    value = g_value_get_string(from) ? g_value_get_string(from) : "";
  else if constexpr (std::is_same_v<Value, std::vector<std::string>>)
    value = items_in(g_value_get_string(from) ? g_value_get_string(from) : "");
  else if constexpr (std::is_same_v<Value, double>)
    value = g_value_get_double(from);
  else if constexpr (!std::is_same_v<Value, Duration>)
    value =
        static_cast<Value>(G_VALUE_HOLDS_ENUM(from) ? g_value_get_enum(from) : from->data[0].v_int);
  else if (G_VALUE_HOLDS_UINT64(from))
    value = Duration(std::min<guint64>(g_value_get_uint64(from), INT64_MAX));
  else
    value =
        from_seconds(G_VALUE_HOLDS_UINT(from) ? g_value_get_uint(from) : g_value_get_double(from));
}

// `apply` is null unless the element runs. It then makes the settings take effect, or throws.
// Returns why the value is refused, if it is.
template <class Settings>
std::string set_option(Settings& settings, guint id, const GValue* from,
                       const std::function<void(const Settings&)>& apply) {
  std::string refusal;
  Settings::options(settings, [&](auto& value, const Option& option) {
    if (id-- != first_option)
      return;
    const auto before = value;
    read_property(from, value);
    if (!apply || value == before)
      return;
    try {
      if (!option.may_change)
        throw Error(Errc::invalid,
                    "it cannot change while the element runs; set it in NULL or READY");
      apply(settings);
    } catch (const Error& error) {
      value = before;
      refusal = cat(option.name, " keeps its value: ", error.what());
    }
  });
  return refusal;
}

template <class Settings>
void get_option(const Settings& settings, guint id, GValue* to) {
  const auto set = [to]<class Value>(const Value& value) {
    if constexpr (std::is_same_v<Value, std::string>)
      g_value_set_string(to, value.c_str());
    else if constexpr (std::is_enum_v<Value>)
      g_value_set_enum(to, static_cast<gint>(value));
    else  // A number lies at the start of the zeroed data.
      std::memcpy(&to->data[0], &value, sizeof value);
  };
  Settings::options(settings, [&](const auto& value, const Option& option) {
    if (id-- == first_option)
      as_property(value, option, set);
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
