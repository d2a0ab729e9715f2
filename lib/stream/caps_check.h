// SPDX-License-Identifier: LGPL-2.1-or-later
// A program's caps are checked where it publishes them, without GStreamer. Otherwise every element
// that receives them would fail.
#pragma once

#include <string_view>

namespace cudaipc {

// Throws Errc::invalid unless they are fixed caps of something other than raw video.
void check_caps(std::string_view caps);

}  // namespace cudaipc
