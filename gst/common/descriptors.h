// SPDX-License-Identifier: LGPL-2.1-or-later
// Keeps an element from starting on the last descriptors of its process.
#pragma once

#include <sys/eventfd.h>

#include <array>

#include "os/fd.h"

namespace cudaipc::gst {

// A link opens up to seven on its way to the first frame. Meanwhile the system clock may want two
// and GLib's signal watch one, and neither survives going without.
inline void require_descriptors_to_start() {
  std::array<Fd, 10> trial;
  for (Fd& fd : trial)
    fd = Fd::checked(eventfd(0, EFD_CLOEXEC), "start");
}

}  // namespace cudaipc::gst
