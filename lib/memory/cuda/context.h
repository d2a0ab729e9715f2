// SPDX-License-Identifier: LGPL-2.1-or-later
// One CUDA context, with the stream and the events that the backend keeps in it.
#pragma once

#include <fcntl.h>
#include <memory>
#include <mutex>
#include <vector>

#include "memory/cuda/driver.h"
#include "memory/device.h"

namespace cudaipc::cuda {

class Context {
 public:
  Context(CUcontext handle, std::shared_ptr<void> owner);
  Context(const Context&) = delete;
  ~Context();

  CUcontext handle() const { return handle_; }
  CUdevice device() const { return device_; }
  // Ours alone, and not ordered against the default stream.
  CUstream stream() const { return stream_; }

  // The caller has made the context current for these. Nobody waits for the background stream as a
  // whole.
  CUstream background_stream();
  CUevent take_event();
  void recycle(CUevent event);

 private:
  CUcontext handle_;
  std::shared_ptr<void> owner_;
  CUdevice device_ = 0;
  CUstream stream_ = nullptr;
  std::mutex mutex_;  // Guards what follows. No other lock is taken under it.
  CUstream background_stream_ = nullptr;
  std::vector<CUevent> idle_events_;
};

using SharedContext = std::shared_ptr<Context>;

// `device` is one of this backend.
const SharedContext& context_of(const Device& device);
std::unique_ptr<ExportedPool> create_pool(SharedContext context, uint64_t capacity);
std::unique_ptr<ImportedPool> import_pool(SharedContext context, uint64_t pool_id, const Fd& fd);
std::unique_ptr<ExportedPool> create_block(const SharedContext& context, const PoolPlan& plan);
std::unique_ptr<ImportedPool> import_block(const SharedContext& context, uint64_t size,
                                           const Fd& fd);
std::unique_ptr<Fence> make_fence(const SharedContext& context, const Work& work);

// Held around every pool call: cuMemPoolDestroy is reported to crash beside a concurrent export.
// It also guards the import table. It is never taken under a producer's or a consumer's mutex.
class PoolLock {
 private:
  static inline std::mutex mutex_;
  const std::lock_guard<std::mutex> held_{mutex_};
};

inline constexpr const char* cannot_import =
    "check that both processes use the same GPU and driver, and that `cudaipc doctor` passes";

// A copy in a child process would keep the GPU memory for as long as the child lives.
inline SharedFd own_export(int fd) {
  fcntl(fd, F_SETFD, FD_CLOEXEC);
  return std::make_shared<Fd>(Fd(fd));
}

inline CUmemAccessDesc access_for(CUdevice device, CUmemAccess_flags flags) {
  CUmemAccessDesc access{};
  access.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  access.location.id = device;
  access.flags = flags;
  return access;
}

inline CUdeviceptr device_address(const uint8_t* pointer) {
  return reinterpret_cast<CUdeviceptr>(pointer);
}

inline Pointer as_pointer(CUdeviceptr address) {
  return reinterpret_cast<Pointer>(address);
}

}  // namespace cudaipc::cuda
