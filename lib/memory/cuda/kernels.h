// SPDX-License-Identifier: LGPL-2.1-or-later
// Running kernels of our own, as far as that can be named without the Toolkit's headers.

#pragma once

#include <array>

#include "memory/device.h"

namespace cudaipc::cuda {

inline unsigned blocks_for(int length, int block) {
  return static_cast<unsigned>((length + block - 1) / block);
}

// Thread-safe.
class Module {
 public:
  using Extent = std::array<unsigned, 3>;

  virtual ~Module() = default;
  // Queues the kernel of this index among the names, which takes one argument.
  virtual void launch(size_t kernel, GpuStream stream, Extent grid, Extent block,
                      const void* argument) = 0;
};

// The driver compiles the PTX for the device's GPU.
std::unique_ptr<Module> load_module(const Device& device, const char* ptx,
                                    std::span<const char* const> kernel_names);

// The device's CUcontext.
const void* context_handle_of(const Device& device);

// The work that `later` gets from now on follows all that `earlier` has got so far.
void order_streams(const Device& device, GpuStream earlier, GpuStream later);

}  // namespace cudaipc::cuda
