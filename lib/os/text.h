// SPDX-License-Identifier: LGPL-2.1-or-later
// Building messages, and making a peer's text safe to show.
#pragma once

#include <sstream>
#include <string>
#include <string_view>

namespace cudaipc {

template <class... Parts>
[[gnu::noinline]] std::string cat(const Parts&... parts) {
  std::ostringstream text;
  text.imbue(std::locale::classic());
  (text << ... << parts);
  return text.str();
}

// Valid UTF-8 on one line: control characters, direction overrides and stray bytes become \xNN.
// Applying it twice changes nothing.
std::string printable(std::string_view text);

bool is_utf8(std::string_view text);

// The printable text in single quotes, shortened if it would drown a message.
std::string quote(std::string_view text);

}  // namespace cudaipc
