// SPDX-License-Identifier: LGPL-2.1-or-later
// Writes a batch, in host memory or on a GPU.
#pragma once

#include "memory/cuda/kernels.h"
#include "vision/job.h"

namespace cudaipc::vision {

size_t bytes_of_entry(const Target& target);

// One device's way to do that. Thread-safe.
class Batcher {
 public:
  explicit Batcher(const Device& device);

  // On a GPU it only queues the work.
  void write(const Target& target, std::span<const Source> sources, GpuStream stream) const;

 private:
  std::unique_ptr<cuda::Module> module_;  // Null on the host.
};

}  // namespace cudaipc::vision
