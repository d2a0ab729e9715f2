// SPDX-License-Identifier: LGPL-2.1-or-later
// The producer's side of a CUDA memory pool.

#include <cstring>

#include "memory/cuda/context.h"
#include "memory/cuda/cuda.h"

namespace cudaipc::cuda {
namespace {

static_assert(sizeof(CUmemPoolPtrExportData) == sizeof(ExportData));

// Some systems (WSL2) advertise these pools and then fail to create one, so we ask by doing.
constexpr const char* cannot_export =
    "this GPU or driver cannot export memory pools; use pool-type=auto or vmm, or backend=host";

class CudaPool : public ExportedPool {
 public:
  explicit CudaPool(SharedContext context) : context_(std::move(context)) {}

  ~CudaPool() override {
    clean_up(context_->handle(), [this] {
      const PoolLock lock;
      for (const CUdeviceptr slot : slots_)
        driver().free(slot);
      if (pool_)
        driver().pool_destroy(pool_);
    });
  }

  void create([[maybe_unused]] uint64_t capacity) {
    CUmemPoolProps properties{};
    properties.allocType = CU_MEM_ALLOCATION_TYPE_PINNED;
    properties.handleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
    properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
    properties.location.id = context_->device();
#if CUDA_VERSION >= 12020
    // Without a size, every pool reserves twice the GPU's memory in address space.
    if (driver_version() >= 12020)
      properties.maxSize = capacity;
#endif
    const Scope scope(context_->handle());
    const PoolLock lock;
    CUmemoryPool pool = nullptr;
    check(driver().pool_create(&pool, &properties), "cuMemPoolCreate", cannot_export);
    pool_ = pool;

    // Slots cannot be exported until the pool has been. The call takes the fd's address.
    int fd = -1;
    check(driver().pool_export(&fd, pool_, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0),
          "cuMemPoolExportToShareableHandle", cannot_export);
    fd_ = own_export(fd);
    shape_ = {PoolType::mempool};
  }

  // The driver says so when it has none.
  bool has_room(uint64_t /*size*/) const override {
    return true;
  }

  Allocation allocate(uint64_t size) override {
    const Scope scope(context_->handle());
    CUdeviceptr slot = 0;
    CUmemPoolPtrExportData export_data{};
    {
      const PoolLock lock;
      check(driver().allocate(&slot, size, pool_, context_->stream()), "cuMemAllocFromPoolAsync");
      slots_.push_back(slot);
      check(driver().pointer_export(&export_data, slot), "cuMemPoolExportPointer");
    }
    check(driver().stream_synchronize(context_->stream()), "cuStreamSynchronize");

    Allocation allocation{.data = as_pointer(slot)};
    std::memcpy(allocation.export_data.data(), &export_data, sizeof export_data);
    return allocation;
  }

 private:
  SharedContext context_;
  CUmemoryPool pool_ = nullptr;
  std::vector<CUdeviceptr> slots_;
};

}  // namespace

std::unique_ptr<ExportedPool> create_pool(SharedContext context, uint64_t capacity) {
  auto pool = std::make_unique<CudaPool>(std::move(context));
  pool->create(capacity);
  return pool;
}

}  // namespace cudaipc::cuda
