// SPDX-License-Identifier: LGPL-2.1-or-later
// Small media files, which FFmpeg makes once for each build directory.
#pragma once

#include <filesystem>

#include "check/check.h"

namespace cudaipc::test {

// `arguments` are FFmpeg's, up to the name of the output. Other clips are in its directory.
inline std::string clip(const std::string& name, const std::string& arguments) {
  const std::filesystem::path directory = environment("CUDAIPC_BUILD_DIR") + "/tests/clips";
  if (exists(directory / name))
    return directory / name;
  if (!adopt(g_find_program_in_path("ffmpeg")))
    skip("no ffmpeg");
  create_directories(directory);
  // Other suites may be making it too.
  const std::string draft = cat(getpid(), '-', name);
  gchar** words = nullptr;
  gint status = -1;
  CHECK(g_shell_parse_argv(cat("ffmpeg -nostdin -v error ", arguments, ' ', draft).c_str(), nullptr,
                           &words, nullptr));
  g_spawn_sync(directory.c_str(), words, nullptr, G_SPAWN_SEARCH_PATH, nullptr, nullptr, nullptr,
               nullptr, &status, nullptr);
  g_strfreev(words);
  CHECK_EQ(status, 0);
  rename(directory / draft, directory / name);
  return directory / name;
}

// The first of these elements that is installed.
inline std::string any_element(const std::string& names) {
  std::istringstream words(names);
  for (std::string name; words >> name;) {
    if (adopt(gst_element_factory_find(name.c_str())))
      return name;
  }
  skip("no element among " + names);
}

}  // namespace cudaipc::test
