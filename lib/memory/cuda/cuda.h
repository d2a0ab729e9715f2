// SPDX-License-Identifier: LGPL-2.1-or-later
// The CUDA backend, as far as it can be named without the Toolkit's headers.
#pragma once

#include <optional>
#include <string>

#include "memory/device.h"

namespace cudaipc::cuda {

// An Errc::no_gpu that no choice of GPUs can mend.
struct ForkedError : Error {
  using Error::Error;
};

struct Gpu {
  int ordinal = 0;
  Location location;
  std::string name;
};

// The GPUs that this process sees; at least one. Otherwise throws Errc::no_gpu with the reason.
std::vector<Gpu> gpus();

// What decides which GPU to work on. The first that is set does, and otherwise it is GPU 0.
struct GpuChoice {
  std::optional<Location> producers;  // Where the frames are. An ordinal must then agree.
  int ordinal = -1;                   // As the user named it.
  std::optional<Location> in_use;     // That of the context which the application or pipeline has.

  bool is_open() const { return !producers && ordinal == -1; }
};

// The one place that chooses a GPU. Throws Errc::no_gpu with the way out.
Gpu choose_gpu(const GpuChoice& choice);

// Whether the two have peer access.
bool can_read(const Gpu& reader, const Gpu& owner);

// A new CUcontext reserves a stack for every thread that the GPU can run, which is half of its
// memory. After this the driver takes what a kernel needs at its launch.
void give_up_stack_reserve(void* context);

// Throws if this thread's context has faulted as it would by writing to a read-only frame.
void check_for_stray_write();

// The CUDA version of the driver, as 1000 * major + 10 * minor.
int driver_version();

// Whether a fence of a whole context covers only the work so far, as it does from CUDA 12.5 on.
bool can_mark_contexts();

// How often a fence of a whole context has met a graph capture in this process, and so spoilt it.
uint64_t spoilt_captures();
// Lets go of what may destroy something in the driver, unless the process is exiting.
void drop_unless_exiting(std::shared_ptr<void> owner) noexcept;

// The calling thread's CUcontext, or null.
void* current_context();

// A device that works in a CUcontext, which `owner` keeps alive.
std::shared_ptr<Device> device_in(void* context, std::shared_ptr<void> owner = nullptr);

// A device in the GPU's primary context, which the CUDA runtime and PyTorch use.
std::shared_ptr<Device> primary_device(const Gpu& gpu);

}  // namespace cudaipc::cuda
