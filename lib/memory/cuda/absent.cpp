// SPDX-License-Identifier: LGPL-2.1-or-later
// Stands in for the CUDA backend in a build without the Toolkit's headers.

#include "memory/cuda/cuda.h"
#include "memory/cuda/kernels.h"

namespace cudaipc::cuda {
namespace {

[[noreturn]] void fail() {
  throw Error(Errc::no_gpu,
              "cudaipc was built without CUDA; install the CUDA Toolkit's headers and rebuild");
}

}  // namespace

std::vector<Gpu> gpus() {
  fail();
}

bool can_read(const Gpu& /*reader*/, const Gpu& /*owner*/) {
  fail();
}

void give_up_stack_reserve(void* /*context*/) {
  fail();
}

void check_for_stray_write() {}

int driver_version() {
  fail();
}

uint64_t spoilt_captures() {
  return 0;
}

bool can_mark_contexts() {
  return false;
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): it is there to be dropped.
void drop_unless_exiting(std::shared_ptr<void> /*owner*/) noexcept {}

void* current_context() {
  return nullptr;
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): the real one keeps the owner.
std::shared_ptr<Device> device_in(void* /*context*/, std::shared_ptr<void> /*owner*/) {
  fail();
}

std::shared_ptr<Device> primary_device(const Gpu& /*gpu*/) {
  fail();
}

std::unique_ptr<Module> load_module(const Device& /*device*/, const char* /*ptx*/,
                                    std::span<const char* const> /*kernel_names*/) {
  fail();
}

const void* context_handle_of(const Device& /*device*/) {
  fail();
}

void order_streams(const Device& /*device*/, GpuStream /*earlier*/, GpuStream /*later*/) {
  fail();
}

}  // namespace cudaipc::cuda
