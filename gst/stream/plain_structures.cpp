// SPDX-License-Identifier: LGPL-2.1-or-later
#include "stream/plain_structures.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <limits>

namespace cudaipc::gst {
namespace {

using std::string_view;

bool is_letter(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

bool is_digit(char c) {
  return c >= '0' && c <= '9';
}

// The start of the text that needs no quotes.
string_view first_word(string_view text) {
  const auto* end = std::ranges::find_if_not(text, [](char c) {
    return is_letter(c) || is_digit(c) || c == '_' || c == '-' || c == '+' || c == '.' || c == '/';
  });
  return {text.begin(), end};
}

bool is_word(string_view text) {
  return !text.empty() && first_word(text).size() == text.size();
}

bool skip(string_view& text, string_view start) {
  const bool is_there = text.starts_with(start);
  text.remove_prefix(is_there ? start.size() : 0);
  return is_there;
}

string_view take_word(string_view& text) {
  const string_view word = first_word(text);
  text.remove_prefix(word.size());
  return word;
}

// GStreamer writes and reads a float as a double.
template <class Number>
using Written = std::conditional_t<std::is_integral_v<Number>, Number, double>;

template <class Number, Number (*get)(const GValue*)>
bool write_number(const GValue* value, std::string& text) {
  const Written<Number> number = get(value);
  std::array<char, 32> digits{};
  text.append(digits.data(), std::to_chars(digits.begin(), digits.end(), number).ptr);
  return std::isfinite(number);
}

template <class Number, void (*set)(GValue*, Number)>
bool read_number(string_view word, GValue* value) {
  // To GStreamer an integer with a leading zero is octal.
  if (std::is_integral_v<Number> && word != "0" &&
      (word.starts_with('0') || word.starts_with("-0")))
    return false;
  Written<Number> number{};
  const auto [end, failure] = std::from_chars(word.begin(), word.end(), number);
  const bool fits = number >= std::numeric_limits<Number>::lowest() &&
                    number <= std::numeric_limits<Number>::max();
  if (failure != std::errc() || end != word.end() || !fits)
    return false;
  set(value, static_cast<Number>(number));
  return true;
}

bool write_boolean(const GValue* value, std::string& text) {
  text += g_value_get_boolean(value) ? "true" : "false";
  return true;
}

bool read_boolean(string_view word, GValue* value) {
  g_value_set_boolean(value, word == "true");
  return word == "true" || word == "false";
}

// Without quotes, NULL is no string at all.
bool write_string(const GValue* value, std::string& text) {
  const string_view word = g_value_get_string(value) ? g_value_get_string(value) : "";
  text += word;
  return is_word(word) && word != "NULL";
}

bool read_string(string_view word, GValue* value) {
  g_value_take_string(value, g_strndup(word.data(), word.size()));
  return word != "NULL";
}

struct PlainType {
  GType type;
  string_view name;
  bool (*write)(const GValue* value, std::string& text);
  bool (*read)(string_view word, GValue* value);
};

template <class Number, Number (*get)(const GValue*), void (*set)(GValue*, Number)>
constexpr PlainType number_type(GType type, string_view name) {
  return {type, name, write_number<Number, get>, read_number<Number, set>};
}

constexpr std::array plain_types{
    number_type<gint, g_value_get_int, g_value_set_int>(G_TYPE_INT, "int"),
    number_type<guint, g_value_get_uint, g_value_set_uint>(G_TYPE_UINT, "uint"),
    number_type<gint64, g_value_get_int64, g_value_set_int64>(G_TYPE_INT64, "gint64"),
    number_type<guint64, g_value_get_uint64, g_value_set_uint64>(G_TYPE_UINT64, "guint64"),
    number_type<gdouble, g_value_get_double, g_value_set_double>(G_TYPE_DOUBLE, "double"),
    number_type<gfloat, g_value_get_float, g_value_set_float>(G_TYPE_FLOAT, "float"),
    PlainType{G_TYPE_BOOLEAN, "boolean", write_boolean, read_boolean},
    PlainType{G_TYPE_STRING, "string", write_string, read_string},
};

bool write_field(string_view name, const GValue* value, std::string& text) {
  const auto* type = std::ranges::find(plain_types, G_VALUE_TYPE(value), &PlainType::type);
  if (type == plain_types.end() || !is_word(name))
    return false;
  text.append(", ").append(name).append("=(").append(type->name).append(")");
  return type->write(value, text);
}

bool write_fields(const GstStructure* structure, std::string& text) {
#if GST_CHECK_VERSION(1, 26, 0)
  const auto write = [](const GstIdStr* name, const GValue* value, gpointer to) -> gboolean {
    return write_field(gst_id_str_as_str(name), value, *static_cast<std::string*>(to));
  };
  return gst_structure_foreach_id_str(structure, write, &text);
#else
  const auto write = [](GQuark name, const GValue* value, gpointer to) -> gboolean {
    return write_field(g_quark_to_string(name), value, *static_cast<std::string*>(to));
  };
  return gst_structure_foreach(structure, write, &text);
#endif
}

bool read_field(string_view& text, GstStructure* target) {
  const std::string name(take_word(text));
  if (name.empty() || !skip(text, "=("))
    return false;
  const auto* type = std::ranges::find(plain_types, take_word(text), &PlainType::name);
  const string_view word = skip(text, ")") ? take_word(text) : string_view();
  if (type == plain_types.end() || word.empty())
    return false;
  GValue value = G_VALUE_INIT;
  if (!type->read(word, g_value_init(&value, type->type))) {
    g_value_unset(&value);
    return false;
  }
  gst_structure_take_value(target, name.c_str(), &value);
  return true;
}

}  // namespace

[[gnu::hot]] std::optional<std::string> plain_text(const GstStructure* structure) {
  constexpr size_t usual_size = 128;
  std::string text;
  text.reserve(usual_size);
  text = gst_structure_get_name(structure);
  if (plain_name(text).size() != text.size() || !write_fields(structure, text))
    return std::nullopt;
  text += ';';
  return text;
}

[[gnu::hot]] string_view plain_name(string_view text) {
  return !text.empty() && is_letter(text.front()) ? first_word(text) : string_view();
}

[[gnu::hot]] bool set_plain_fields(GstStructure* target, string_view text) {
  const string_view name = plain_name(text);
  text.remove_prefix(name.size());
  while (skip(text, ", ")) {
    if (name.empty() || !read_field(text, target))
      return false;
  }
  return !name.empty() && text == ";";
}

}  // namespace cudaipc::gst
