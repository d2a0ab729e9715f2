// SPDX-License-Identifier: LGPL-2.1-or-later
#include "os/text.h"

#include <array>
#include <bit>
#include <cstdint>

namespace cudaipc {
namespace {

bool is_harmless(uint32_t code) {
  const bool control = code < 0x20 || (code >= 0x7f && code < 0xa0);
  const bool reorders = (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
  return !control && !reorders;
}

// The length of the character that `text` starts with, or 0 unless it is valid and `is_taken`.
size_t character_length(std::string_view text, bool (*is_taken)(uint32_t)) {
  const auto lead = static_cast<uint8_t>(text.front());
  const auto length = static_cast<size_t>(std::countl_one(lead));
  if (length == 0)
    return is_taken(lead) ? 1 : 0;
  if (length == 1 || length > 4 || length > text.size())
    return 0;

  uint32_t code = lead & (0x7fU >> length);
  for (const char next : text.substr(1, length - 1)) {
    if ((static_cast<uint8_t>(next) & 0xc0U) != 0x80)
      return 0;
    code = code << 6U | (static_cast<uint8_t>(next) & 0x3fU);
  }
  constexpr std::array<uint32_t, 5> smallest{0, 0, 0x80, 0x800, 0x10000};
  const bool is_surrogate = code >= 0xd800 && code <= 0xdfff;
  const bool is_valid = code >= smallest.at(length) && code <= 0x10ffff && !is_surrogate;
  return is_valid && is_taken(code) ? length : 0;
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
