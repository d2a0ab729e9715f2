// SPDX-License-Identifier: LGPL-2.1-or-later
// How often something has taken time, and how long in all. Two readings give the mean between them.
#pragma once

#include <cstdint>

#include "os/clock.h"

namespace cudaipc::wire {

struct Tally {
  uint64_t count = 0;
  uint64_t total_ns = 0;

  void add(const Tally& more) {
    count += more.count;
    total_ns += more.total_ns;
  }
  void add(Duration taken) { add({1, static_cast<uint64_t>(taken.count())}); }

  static void fields(auto& self, auto& io) { io(self.count, self.total_ns); }
};

}  // namespace cudaipc::wire
