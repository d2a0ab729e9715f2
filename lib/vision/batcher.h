// SPDX-License-Identifier: LGPL-2.1-or-later
// Writes a batch, in host memory or on a GPU.

#pragma once

#include "api/app_device.h"
#include "memory/cuda/kernels.h"
#include "vision/sampling.h"

namespace cudaipc::vision {

inline constexpr size_t max_sources = 65535;  // The layers that a grid may have.
inline constexpr int max_side = 16384;

void write_on_host(const Target& target, std::span<const Source> sources);

// One context's kernels, and the memory that its batches are recycled in. Thread-safe.
class GpuBatcher {
 public:
  explicit GpuBatcher(const api::AppDevice& device);

  const api::AppDevice& device() const { return device_; }
  // Queues one kernel.
  void write(const Target& target, std::span<const Source> sources, GpuStream stream) const;

 private:
  const api::AppDevice device_;
  const std::unique_ptr<cuda::Module> module_;
};

}  // namespace cudaipc::vision
