// SPDX-License-Identifier: LGPL-2.1-or-later
// Frames into a model, and regions onto a frame, for C and Python.
#pragma once

#include "api/frame.h"
#include "vision/overlay.h"
#include "vision/source.h"

namespace cudaipc::api {

inline constexpr size_t max_batch_entries = 65535;
inline constexpr int max_batch_side = 16384;

// The frames must be held until write() has returned.
class Batch {
 public:
  // Throws for a bad option.
  explicit Batch(const cudaipc_batch_options& options);

  // Of the whole frame, without a `part`.
  void add(const cudaipc_frame& frame, const std::optional<vision::Box>& part);
  const std::vector<vision::Placement>& placements() const { return placements_; }

  // These are for frames that are `where`. The caller adds the stream's work to the frames.
  std::unique_ptr<cudaipc_frame> make_output(const AppDevice& where) const;
  void write(const AppDevice& where, void* out, GpuStream stream) const;
  size_t bytes() const;

 private:
  vision::Target target_;
  cudaipc_fit fit_;
  std::vector<vision::Source> sources_;
  std::vector<vision::Placement> placements_;
};

// Throws unless both are on one GPU, or in host memory.
void check_same_device(const cudaipc_frame& first, const cudaipc_frame& other);

// A copy of the frame with the regions drawn on it, which can be forwarded in its place. On a GPU
// the work is queued on `stream`, which the caller adds to both.
std::unique_ptr<cudaipc_frame> drawn_copy_of(cudaipc_frame& frame,
                                             std::span<const wire::Region> regions,
                                             std::span<const std::string> hidden_labels,
                                             GpuStream stream, const vision::Overlay::Warn& warn);

}  // namespace cudaipc::api
