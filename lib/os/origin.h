// SPDX-License-Identifier: LGPL-2.1-or-later
// A place in the source code, for errors and the log.
#pragma once

namespace cudaipc {

// As a default argument, here() gives the caller's place. Clang 14 has no std::source_location.
struct Origin {
  const char* file = "";
  const char* function = "";
  int line = 0;

  static Origin here(const char* file = __builtin_FILE(),
                     const char* function = __builtin_FUNCTION(), int line = __builtin_LINE()) {
    return {file, function, line};
  }
};

}  // namespace cudaipc
