// SPDX-License-Identifier: LGPL-2.1-or-later
// Reads and writes GStreamer's text for a structure, which caps and custom metas cross as, for
// programs that have no GStreamer. It splits the text, and leaves the values to its caller.

#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace cudaipc::wire {

struct Field {
  std::string name;        // Empty for an item of a list.
  std::string type;        // GStreamer's name, such as "int" or "string". It may be empty.
  std::string value;       // Without quotes and escapes, unless it is nested.
  bool is_nested = false;  // An array, a list, a range or a structure, with its brackets.

  // Throws unless GStreamer can read it as a field of a plain type.
  void check() const;
};

struct Structure {
  std::string name;  // For caps, with their features.
  std::vector<Field> fields;

  // Empty if there is no such field.
  std::string_view get(std::string_view field) const;
  // In place of those of the same names.
  void set_all(std::vector<Field> more);
  void remove(std::string_view field);
  std::string text() const;
};

// Nothing, if it is malformed. For caps it gives their first structure.
std::optional<Structure> parse_structure(std::string_view text);
// The values between the brackets of an array, a list or a range.
std::optional<std::vector<Field>> parse_items(std::string_view text);

}  // namespace cudaipc::wire
