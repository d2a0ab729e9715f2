// SPDX-License-Identifier: LGPL-2.1-or-later
// Python's Frame and Plane.
#pragma once

#include "pixels.h"

namespace cudaipc::python {

struct Plane : Pixels {
  using Pixels::Pixels;
};

struct Frame : Pixels {
  using Pixels::Pixels;
};

void bind_frames(nb::module_& module);

}  // namespace cudaipc::python
