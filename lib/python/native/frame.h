// SPDX-License-Identifier: LGPL-2.1-or-later
// Python's Frame, Plane and Tensor.
#pragma once

#include "pixels.h"

namespace cudaipc::python {

struct Plane : Pixels {
  Plane(std::shared_ptr<FrameState> frame, size_t index)
      : Pixels(std::move(frame), Part::plane, index) {}
};

struct Tensor : Pixels {
  explicit Tensor(std::shared_ptr<FrameState> frame, size_t index = 0)
      : Pixels(std::move(frame), Part::tensor, index) {}
};

struct Frame : Pixels {
  using Pixels::Pixels;
};

void bind_frames(nb::module_& module);
// After the frames.
void bind_tensors(nb::module_& module);
void bind_vision(nb::module_& module);

}  // namespace cudaipc::python
