// SPDX-License-Identifier: LGPL-2.1-or-later
// What a consumer hands over as events, in order with the frames, though no producer sends it so.
#pragma once

#include "wire/messages.h"

namespace cudaipc {

struct PassedSignal : wire::Passed {
  static constexpr std::string_view key = "passed";
  static constexpr bool sticky = true;
};

// Only for a consumer that wants results only.
struct PresenceSignal {
  static constexpr std::string_view key = "presence";
  static constexpr bool sticky = true;
  bool is_there = false;  // A producer is connected, and has not ended its stream.

  static void fields(auto& self, auto& io) { io(self.is_there); }
};

}  // namespace cudaipc
