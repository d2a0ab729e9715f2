// SPDX-License-Identifier: LGPL-2.1-or-later
// Text as pixels, by Pango. That is opened at run time, so that nothing else needs it.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace cudaipc::vision {

struct Letters {
  int width = 0;
  int height = 0;
  std::vector<uint8_t> coverage;  // Row by row.
};

// One line of any bytes, never taken as markup, with a margin at each end. `size` is in pixels.
// Thread-safe. Throws if there is no Pango.
Letters letter(std::string_view text, int size);

}  // namespace cudaipc::vision
