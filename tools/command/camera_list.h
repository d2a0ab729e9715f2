// SPDX-License-Identifier: LGPL-2.1-or-later
// The cameras that `publish` is given as NAME=URI. A URI may hold a password, so no error quotes
// one.
#pragma once

#include <map>
#include <string>
#include <vector>

namespace cudaipc::command {

inline constexpr const char* encoded_directory = "encoded";

struct CameraList {
  // Throws Errc::invalid.
  void add(const std::string& directory, std::string_view entry);
  // Returns what is wrong with each line that it has left out. Throws if it cannot read the file.
  std::vector<std::string> add_file(const std::string& directory, const std::string& file);

  std::map<std::string, std::string> uris;  // By name.
};

// Cuts each URI down to its scheme, but for a file's. Cameras also take passwords in the path.
std::string without_uris(const std::string& text);

}  // namespace cudaipc::command
