// SPDX-License-Identifier: LGPL-2.1-or-later
// cudaipc:///path and cudaipc://@name, percent-encoded.
#pragma once

#include <string>
#include "common/properties.h"
#include "os/error.h"

namespace cudaipc::gst {

inline std::string uri_of(const std::string& address) {
  const std::string absolute = address.starts_with('@') || address.empty()
                                   ? address
                                   : take_string(g_canonicalize_filename(address.c_str(), nullptr));
  return "cudaipc://" + take_string(g_uri_escape_string(absolute.c_str(), "/", FALSE));
}

// Throws, saying what a URI looks like.
inline std::string address_in(const std::string& uri) {
  const std::string_view scheme = "cudaipc:";
  std::string rest = uri.substr(std::min(uri.size(), scheme.size()));
  if (rest.starts_with("//"))
    rest.erase(0, 2);
  if (rest.empty())
    return default_address;
  std::string address = take_string(g_uri_unescape_string(rest.c_str(), nullptr));
  if (g_ascii_strncasecmp(uri.c_str(), scheme.data(), scheme.size()) != 0 ||
      rest.find_first_of("?#") != std::string::npos ||
      !(address.starts_with('/') || address.starts_with('@'))) {
    throw Error(Errc::invalid, quote(uri),
                " is not like cudaipc:///absolute/path or cudaipc://@name, with any ?, # or % "
                "percent-encoded");
  }
  return address;
}

}  // namespace cudaipc::gst
