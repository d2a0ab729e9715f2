// SPDX-License-Identifier: LGPL-2.1-or-later
// Keeps an element from starting on the last descriptors of its process.
#pragma once

#include <cerrno>

#include "os/fd.h"

namespace cudaipc::gst {

// A link opens up to seven on its way to the first frame. Meanwhile the system clock may want two
// and GLib's signal watch one, and neither survives going without.
inline void require_descriptors_to_start() {
  if (!can_open_descriptors(10))
    throw Error(Errc::system, "cannot start: ", describe_errno(EMFILE));
}

}  // namespace cudaipc::gst
