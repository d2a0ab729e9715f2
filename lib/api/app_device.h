// SPDX-License-Identifier: LGPL-2.1-or-later
// Where the application works: host memory, or one of its CUDA contexts.
#pragma once

#include <functional>

#include "api/private_memory.h"
#include "memory/cuda/cuda.h"
#include "memory/device.h"

namespace cudaipc::api {

struct AppDevice {
  std::shared_ptr<Device> device;
  int ordinal = -1;
  std::shared_ptr<PrivateMemory> copies;  // On a GPU.

  // Memory of this process alone, aligned as DLPack asks. Drop it only after all work on it.
  std::shared_ptr<uint8_t> allocate(uint64_t size) const;
  Backend backend() const { return device->location().backend; }
};

const AppDevice& app_device_on_host();

// This thread's current context if it is on the chosen GPU, or else that GPU's primary one.
AppDevice app_device_for(cuda::GpuChoice choice);

// The same for an ordinal. -1 takes any current context, or else GPU 0.
AppDevice app_device_on_gpu(int ordinal);

// Calls `done` once the work is complete, maybe on another thread, and never if it fails.
void after(Device& device, const Work& work, const std::function<void()>& done);

}  // namespace cudaipc::api
