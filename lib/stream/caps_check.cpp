// SPDX-License-Identifier: LGPL-2.1-or-later
#include "stream/caps_check.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "os/error.h"

namespace cudaipc {
namespace {

// Follows GStreamer's syntax for one fixed structure.
class CapsReader {
 public:
  explicit CapsReader(std::string_view caps) : caps_(caps), rest_(caps) {}

  void read() {
    const std::string_view type = word();
    expect(!type.empty() && std::isalpha(static_cast<uint8_t>(type.front())) && type != "ANY" &&
               type != "EMPTY" && type != "NONE",
           "a media type, such as video/x-h264");
    expect(type != "video/x-raw", "another media type; publish raw video by its format and size");
    if (take('('))
      skip_past(')');
    while (take(',')) {
      expect(!word().empty() && take('='), "a field, such as width=640");
      value({}, 0);
    }
    take(';');
    expect(peek() == '\0', "a comma or the end");
  }

 private:
  void expect(bool is_there, const char* wanted) const {
    if (!is_there)
      throw Error(Errc::invalid, "caps is ", quote(caps_), ", and after ",
                  caps_.size() - rest_.size(), " characters needs ", wanted);
  }

  char peek() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
    return rest_.empty() ? '\0' : rest_.front();
  }

  bool take(char wanted) { return peek() == wanted && (rest_.remove_prefix(1), true); }

  std::string_view word() {
    peek();
    const auto ends_word = [](char c) {
      return !std::isalnum(static_cast<uint8_t>(c)) &&
             std::string_view("_-+/:.").find(c) == std::string_view::npos;
    };
    const std::string_view found(rest_.begin(), std::ranges::find_if(rest_, ends_word));
    rest_.remove_prefix(found.size());
    return found;
  }

  void skip_past(char end) {
    size_t at = 0;
    while (at < rest_.size() && rest_[at] != end)
      at += rest_[at] == '\\' ? 2 : 1;
    expect(at < rest_.size(), end == '"' ? "a closing quote" : "a closing bracket");
    rest_.remove_prefix(at + 1);
  }

  void value(std::string_view type, int depth) {
    if (take('(')) {
      type = word();
      expect(take(')'), "a type in brackets, such as (int)");
    }
    if (take('"'))
      return skip_past('"');
    if (type.find("tructure") != type.npos && take('['))
      return skip_past(']');
    if (depth < 16 && take('<')) {
      for (bool has_more = peek() != '>'; has_more; has_more = take(','))
        value(type, depth + 1);
      return expect(take('>'), "a closing bracket");
    }
    const std::string_view text = word();
    expect(!text.empty(), "one value, and no range or list");
    expect(fits(type, text), "a type that GStreamer has, and a value of that type");
  }

  template <class Number>
  static bool is_a(std::string_view text) {
    Number number{};
    text.remove_prefix(text.starts_with('+') ? 1 : 0);
    const auto [end, failure] = std::from_chars(text.begin(), text.end(), number);
    return failure == std::errc() && end == text.end();
  }

  static bool fits(std::string_view type, std::string_view text) {
    const auto is = [](std::string_view given, std::initializer_list<std::string_view> names) {
      return std::ranges::count(names, given) > 0;
    };
    const bool is_hex = text.find_first_not_of("0123456789abcdefABCDEF",
                                               text.starts_with("0x") ? 2 : 0) == text.npos;
    const size_t slash = text.find('/');
    if (is(type, {"int", "i", "gint"}))
      return is_a<int32_t>(text) || (text.starts_with("0x") && is_hex);
    if (is(type, {"uint", "u", "guint", "gint64", "guint64", "int64", "uint64", "bitmask"}))
      return is_a<int64_t>(text) || is_a<uint64_t>(text) || (text.starts_with("0x") && is_hex);
    if (is(type, {"float", "f", "double", "d", "gfloat", "gdouble"}))
      return is_a<double>(text);
    if (is(type, {"fraction", "GstFraction"}))
      return is_a<int32_t>(text.substr(0, slash)) &&
             (slash == text.npos ||
              (is_a<int32_t>(text.substr(slash + 1)) && text.substr(slash) != "/0"));
    if (is(type, {"boolean", "bool", "b", "gboolean"}))
      return is(text, {"true", "false", "TRUE", "FALSE", "True", "False", "yes", "no", "t", "f",
                       "1", "0"});
    if (is(type, {"buffer", "GstBuffer"}))
      return is_hex && text.size() % 2 == 0;
    return is(type, {"", "string", "str", "s", "gchararray", "date", "datetime", "sample",
                     "taglist", "flagset", "guchar", "uchar"}) ||
           type.starts_with("Gst");
  }

  std::string_view caps_;
  std::string_view rest_;
};

}  // namespace

void check_caps(std::string_view caps) {
  CapsReader(caps).read();
}

}  // namespace cudaipc
