// SPDX-License-Identifier: LGPL-2.1-or-later
// A frame, one of its planes or one of its tensors, as the array that other libraries see.
#pragma once

#include <array>

#include "api/frame.h"
#include "hold.h"
#include "stream/kind.h"
#include "values.h"

namespace cudaipc::python {

// What a frame and its planes share. It outlives the hold, so that the fields do.
struct FrameState {
  FrameState(SharedHold of_frame, bool writable)
      : hold(std::move(of_frame)), is_writable(writable), facts(hold->frame->facts) {}

  // Throws once the frame has been released. The result is a copy, since another thread can release
  // the frame whenever Python code runs.
  SharedHold held() const;
  bool is_on_gpu() const { return info.backend == CUDAIPC_BACKEND_CUDA; }
  std::shared_ptr<FrameState> copy(cudaipc_backend backend, bool is_dense) const;

  SharedHold hold;
  bool is_writable = false;
  const std::shared_ptr<const api::FrameFacts> facts;
  const cudaipc_frame_info& info = facts->info;
  const SharedKind& kind = facts->kind;
};

struct Layout {
  int64_t sample_bytes() const { return (type.bits * type.lanes + 7) / 8; }
  bool operator==(const Layout&) const = default;

  uint8_t* data = nullptr;
  size_t dimensions = 0;
  std::array<int64_t, CUDAIPC_MAX_DIMENSIONS> shape{};
  std::array<int64_t, CUDAIPC_MAX_DIMENSIONS> strides{};  // In samples.
  wire::DataType type;
};

class Pixels {
 public:
  enum class Part { whole, plane, tensor };

  explicit Pixels(std::shared_ptr<FrameState> frame, Part part = Part::whole, size_t index = 0)
      : frame_(std::move(frame)), part_(part), index_(index) {}

  const std::shared_ptr<FrameState>& frame() const { return frame_; }
  size_t index() const { return index_; }
  // Its GPU's ordinal, or -1.
  int gpu() const {
    return part_ == Part::tensor ? frame_->info.tensors[index_].device : frame_->info.device;
  }
  const char* backend() const { return gpu() >= 0 ? "cuda" : "host"; }
  // The same part of a dense copy.
  Pixels copy(cudaipc_backend backend) const;
  // Throws BufferError if the frame is not one array.
  Layout layout() const;

  static void bind(nb::module_& module);

 private:
  nb::object to_dlpack(nb::handle stream, nb::handle max_version, nb::handle device,
                       nb::handle copy) const;
  nb::dict interface(bool is_read_only);

  std::shared_ptr<FrameState> frame_;
  Part part_;
  size_t index_;
  // An array that was made from an interface keeps only this object, even past release().
  SharedHold pin_;
};

}  // namespace cudaipc::python
