// SPDX-License-Identifier: LGPL-2.1-or-later
// A frame or one of its planes, as the array that other libraries see.
#pragma once

#include <array>
#include <optional>

#include "hold.h"
#include "values.h"

namespace cudaipc::python {

// What a frame and its planes share. It outlives the hold, so that the fields do.
struct FrameState {
  FrameState(SharedHold of_frame, bool writable);

  // Throws once the frame has been released. The result is a copy, since another thread can release
  // the frame whenever Python code runs.
  SharedHold held() const;
  bool is_on_gpu() const { return info.backend == CUDAIPC_BACKEND_CUDA; }
  std::shared_ptr<FrameState> copy(cudaipc_backend backend, bool is_dense) const;

  SharedHold hold;
  bool is_writable;
  cudaipc_frame_info info;  // Use the three below in place of its pointers.
  std::string format;
  std::string caps;
  std::vector<Region> regions;
};

// Unsigned samples of `sample_bytes`. Strides are in bytes.
struct Layout {
  uint8_t* data = nullptr;
  size_t dimensions = 0;
  std::array<int64_t, 3> shape{};
  std::array<int64_t, 3> strides{};
  int64_t sample_bytes = 1;

  bool operator==(const Layout&) const = default;
};

class Pixels {
 public:
  // With no `plane`, it is the whole frame.
  explicit Pixels(std::shared_ptr<FrameState> frame, std::optional<size_t> plane = {})
      : frame_(std::move(frame)), plane_(plane) {}

  const std::shared_ptr<FrameState>& frame() const { return frame_; }
  std::optional<size_t> plane() const { return plane_; }
  // Throws BufferError if the frame is not one array.
  Layout layout() const;

  static void bind(nb::module_& module);

 private:
  nb::object to_dlpack(nb::handle stream, nb::handle max_version, nb::handle device,
                       nb::handle copy) const;
  nb::dict interface(bool is_read_only);

  std::shared_ptr<FrameState> frame_;
  std::optional<size_t> plane_;
  // An array that was made from an interface keeps only this object, even past release().
  SharedHold pin_;
};

}  // namespace cudaipc::python
