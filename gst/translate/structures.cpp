// SPDX-License-Identifier: LGPL-2.1-or-later
#include "translate/structures.h"
#include "translate/fields.h"

#include <string_view>

namespace cudaipc::gst {
namespace {

// GStreamer's parser recurses once for each open bracket, so deep enough text overflows the stack.
// A quoted value other than a string is unescaped and parsed again, so its brackets count too.
bool is_shallow(std::string_view text) {
  constexpr int deepest = 512;
  int depth = 0;
  int quoted_depth = 0;
  enum class In { code, string, nested } in = In::code;
  for (size_t i = 0; i < text.size() && depth + quoted_depth <= deepest; ++i) {
    const bool escaped = text[i] == '\\' && i + 1 < text.size();
    const char c = text[escaped ? ++i : i];
    const bool opens = c == '<' || c == '{' || c == '[';
    if (c == '"' && !escaped) {
      const bool is_string = text.substr(0, i).ends_with("(string)");
      in = in != In::code ? In::code : is_string ? In::string : In::nested;
      quoted_depth = 0;
    } else if (in == In::code) {
      const bool closes = c == '>' || c == '}' || c == ']';
      depth += opens ? 1 : closes && !escaped && depth > 0 ? -1 : 0;
    } else if (in == In::nested && opens) {
      ++quoted_depth;
    }
  }
  return depth + quoted_depth <= deepest;
}

}  // namespace

std::string to_text(const GstCaps* caps, Omissions& omissions) {
  const Ref<GstCaps> copy(gst_caps_copy(caps));
  GstStructure* structure = gst_caps_get_structure(copy.get(), 0);
  for (int i = gst_structure_n_fields(structure); i-- > 0;) {
    const std::string field = gst_structure_nth_field_name(structure, i);
    if (!can_cross(gst_structure_get_value(structure, field.c_str()))) {
      omissions.note("caps field", field, is_local);
      gst_structure_remove_field(structure, field.c_str());
    }
  }
  return take_string(gst_caps_serialize(copy.get(), GST_SERIALIZE_FLAG_NONE));
}

Ref<GstStructure> parse_structure(const std::string& text) {
  return adopt(is_shallow(text) ? gst_structure_from_string(text.c_str(), nullptr) : nullptr);
}

Ref<GstCaps> parse_caps(const std::string& text) {
  return adopt(is_shallow(text) ? gst_caps_from_string(text.c_str()) : nullptr);
}

}  // namespace cudaipc::gst
