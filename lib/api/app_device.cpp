// SPDX-License-Identifier: LGPL-2.1-or-later
#include "api/app_device.h"

#include <cstdlib>

#include "memory/cuda/cuda.h"
#include "memory/fence_queue.h"
#include "memory/host/host.h"

namespace cudaipc::api {

AppDevice app_device_for(cuda::GpuChoice choice) {
  // First, since this is what tells a process with no driver whose frames it cannot reach.
  cuda::Gpu gpu = cuda::choose_gpu(choice);
  void* context = cuda::current_context();
  std::shared_ptr<Device> device = context ? cuda::device_in(context) : nullptr;
  if (device && choice.is_open()) {
    choice.in_use = device->location();
    gpu = cuda::choose_gpu(choice);
  }
  if (!device || device->location() != gpu.location)
    device = cuda::primary_device(gpu);
  return {device, gpu.ordinal, std::make_shared<PrivateMemory>(device)};
}

std::shared_ptr<uint8_t> AppDevice::allocate(uint64_t size) const {
  if (copies)
    return copies->take(size);
  constexpr uint64_t alignment = wire::packet_alignment;
  void* bytes = std::aligned_alloc(alignment, round_up(size + 1, alignment));
  if (!bytes)
    throw std::bad_alloc();
  return {static_cast<Pointer>(bytes), std::free};
}

const AppDevice& app_device_on_host() {
  // Never destroyed, since frames can outlive main().
  static const auto* host = new AppDevice{host_device()};
  return *host;
}

AppDevice app_device_on_gpu(int ordinal) {
  return app_device_for({.ordinal = ordinal});
}

void after(Device& device, const Work& work, const std::function<void()>& done) {
  std::unique_ptr<Fence> fence = device.fence(work);
  if (!fence)
    return done();
  // Never destroyed, since frames can outlive main().
  static auto* queue = new FenceQueue;
  queue->push(std::move(fence), [done](const Error* failure) {
    if (!failure)
      done();
  });
}

}  // namespace cudaipc::api
