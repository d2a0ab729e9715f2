// SPDX-License-Identifier: LGPL-2.1-or-later
#include "os/text.h"

#include <cstdint>
#include <locale>

namespace cudaipc {
namespace {

bool is_harmless(uint32_t code) {
  const bool control = code < 0x20 || (code >= 0x7f && code < 0xa0);
  const bool reorders = (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
  return !control && !reorders;
}

// The length of the character that `text` starts with, or 0 unless it is valid and `is_taken`.
size_t character_length(std::string_view text, bool (*is_taken)(uint32_t)) {
  const auto& utf8 =
      std::use_facet<std::codecvt<char32_t, char8_t, std::mbstate_t>>(std::locale::classic());
  const auto* start = reinterpret_cast<const char8_t*>(text.data());
  const char8_t* stop = start;
  char32_t code = 0;
  char32_t* decoded = nullptr;
  std::mbstate_t state{};
  utf8.in(state, start, start + text.size(), stop, &code, &code + 1, decoded);
  // Before GCC 13, the decoder lets these through.
  const bool is_surrogate = code >= 0xd800 && code <= 0xdfff;
  return !is_surrogate && is_taken(code) ? static_cast<size_t>(stop - start) : 0;
}

}  // namespace

std::string printable(std::string_view text) {
  constexpr std::string_view digits = "0123456789abcdef";
  std::string shown;
  while (!text.empty()) {
    if (const size_t length = character_length(text, is_harmless)) {
      shown += text.substr(0, length);
      text.remove_prefix(length);
    } else {
      const auto byte = static_cast<uint8_t>(text.front());
      shown += {'\\', 'x', digits[byte >> 4U], digits[byte & 15U]};
      text.remove_prefix(1);
    }
  }
  return shown;
}

bool is_utf8(std::string_view text) {
  for (size_t length = 1; length > 0 && !text.empty(); text.remove_prefix(length))
    length = character_length(text, [](uint32_t) { return true; });
  return text.empty();
}

std::string quote(std::string_view text) {
  constexpr size_t longest = 400;
  return cat('\'', printable(text.substr(0, longest)), text.size() > longest ? "...'" : "'");
}

}  // namespace cudaipc
