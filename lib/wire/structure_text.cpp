// SPDX-License-Identifier: LGPL-2.1-or-later
#include "wire/structure_text.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <unordered_map>

#include "wire/limits.h"

namespace cudaipc::wire {
namespace {

using std::string_view;

bool is_word_character(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') ||
         string_view("_-+/:.").find(c) != string_view::npos;
}

bool is_word(string_view text) {
  return !text.empty() && std::ranges::all_of(text, is_word_character);
}

// It never recurses, so no depth of brackets can overflow the stack.
class Parser {
 public:
  explicit Parser(string_view text) : rest_(text) {}

  bool skip(char c) {
    skip_spaces();
    const bool is_there = rest_.starts_with(c);
    rest_.remove_prefix(is_there ? 1 : 0);
    return is_there;
  }

  bool is_done() {
    skip_spaces();
    return rest_.empty();
  }

  string_view word() {
    skip_spaces();
    return take(
        static_cast<size_t>(std::ranges::find_if_not(rest_, is_word_character) - rest_.begin()));
  }

  string_view up_to(char end) { return take(std::min(rest_.find(end), rest_.size())); }

  bool value(Field& field) {
    if (skip('(')) {
      field.type = up_to(')');
      if (!skip(')'))
        return false;
    }
    if (skip('"'))
      return quoted(field.value);
    field.is_nested = !is_done() && string_view("<{[").find(rest_.front()) != string_view::npos;
    field.value = field.is_nested ? nested() : word();
    return !field.value.empty();
  }

 private:
  void skip_spaces() { take(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size())); }

  string_view take(size_t size) {
    const string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  bool quoted(std::string& text) {
    while (!rest_.empty() && rest_.front() != '"') {
      const bool is_escape = rest_.front() == '\\' && rest_.size() > 1;
      take(is_escape ? 1 : 0);
      const string_view digits = rest_.substr(0, 3);
      uint8_t byte = 0;
      const auto [end, failure] = std::from_chars(digits.begin(), digits.end(), byte, 8);
      const bool is_octal = is_escape && failure == std::errc() && end - digits.begin() == 3;
      text += is_octal ? static_cast<char>(byte) : rest_.front();
      take(is_octal ? 3 : 1);
    }
    return skip('"');
  }

  // Empty if its brackets do not close.
  string_view nested() {
    size_t depth = 0;
    bool is_quoted = false;
    for (size_t i = 0; i < rest_.size(); ++i) {
      const char c = rest_[i];
      if (c == '\\')
        ++i;
      else if (c == '"')
        is_quoted = !is_quoted;
      else if (!is_quoted && (c == '<' || c == '{' || c == '['))
        ++depth;
      else if (!is_quoted && (c == '>' || c == '}' || c == ']') && --depth == 0)
        return take(i + 1);
    }
    return {};
  }

  string_view rest_;
};

void append_quoted(string_view value, std::string& text) {
  text += '"';
  for (const char c : value) {
    const auto byte = static_cast<uint8_t>(c);
    if (is_word_character(c))
      text += c;
    else if (byte >= ' ' && byte < 0x7f)
      text += {'\\', c};
    else
      text += {'\\', char('0' + byte / 64), char('0' + byte / 8 % 8), char('0' + byte % 8)};
  }
  text += '"';
}

template <class Number>
bool is_a(string_view text) {
  Number number{};
  const auto [end, failure] = std::from_chars(text.begin(), text.end(), number);
  // To GStreamer an integer with a leading zero is octal.
  const bool is_octal = std::is_integral_v<Number> && text != "0" &&
                        (text.starts_with('0') || text.starts_with("-0"));
  return failure == std::errc() && end == text.end() && std::isfinite(number) && !is_octal;
}

}  // namespace

void Field::check() const {
  if (!is_word(name)) {
    throw Error(Errc::invalid, "a field of the meta is named ", quote(name),
                "; use letters, digits and _-+/:.");
  }
  using Test = bool (*)(string_view);
  static constexpr auto types = std::to_array<std::pair<string_view, Test>>({
      {"string", is_utf8},
      {"boolean", [](string_view text) { return text == "true" || text == "false"; }},
      {"int", is_a<int32_t>},
      {"uint", is_a<uint32_t>},
      {"gint64", is_a<int64_t>},
      {"guint64", is_a<uint64_t>},
      {"float", is_a<float>},
      {"double", is_a<double>},
  });
  const auto* known = std::ranges::find(types, type, &std::pair<string_view, Test>::first);
  if (known == types.end()) {
    throw Error(Errc::invalid, "the meta's field ", quote(name), " has the type ", quote(type),
                "; use string, boolean, int, uint, gint64, guint64, float or double");
  }
  check_limit("a frame's metadata", value.size(), max_metadata_size, "16 MiB");
  if (!known->second(value))
    throw Error(Errc::invalid, "the meta's field ", quote(name), " is no ", type, ": ",
                quote(value));
}

string_view Structure::get(string_view field) const {
  const auto found = std::ranges::find(fields, field, &Field::name);
  return found == fields.end() ? string_view() : found->value;
}

void Structure::set_all(std::vector<Field> more) {
  std::unordered_map<std::string, size_t> places;
  for (size_t i = 0; i < fields.size(); ++i)
    places[fields[i].name] = i;
  for (Field& field : more) {
    const auto [place, is_new] = places.try_emplace(field.name, fields.size());
    (is_new ? fields.emplace_back() : fields[place->second]) = std::move(field);
  }
}

void Structure::remove(string_view field) {
  std::erase_if(fields, [field](const Field& other) { return other.name == field; });
}

std::string Structure::text() const {
  std::string text = name;
  for (const Field& field : fields) {
    text += ", " + field.name + (field.type.empty() ? "=" : "=(" + field.type + ')');
    // Without quotes, NULL is no string at all.
    if (field.is_nested || (is_word(field.value) && field.value != "NULL"))
      text += field.value;
    else
      append_quoted(field.value, text);
  }
  return text + ';';
}

std::optional<Structure> parse_structure(string_view text) {
  Parser parser(text);
  Structure structure{.name = std::string(parser.word())};
  if (parser.skip('(')) {
    structure.name += cat('(', parser.up_to(')'), ')');
    parser.skip(')');
  }
  while (parser.skip(',')) {
    Field& field = structure.fields.emplace_back();
    field.name = parser.word();
    if (field.name.empty() || !parser.skip('=') || !parser.value(field))
      return std::nullopt;
  }
  if (structure.name.empty() || !(parser.skip(';') || parser.is_done()))
    return std::nullopt;
  return structure;
}

std::optional<std::vector<Field>> parse_items(string_view text) {
  if (text.size() < 2)
    return std::nullopt;
  Parser parser(text.substr(1, text.size() - 2));
  std::vector<Field> items;
  while (!parser.is_done()) {
    if ((!items.empty() && !parser.skip(',')) || !parser.value(items.emplace_back()))
      return std::nullopt;
  }
  return items;
}

}  // namespace cudaipc::wire
