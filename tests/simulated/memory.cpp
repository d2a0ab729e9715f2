// SPDX-License-Identifier: LGPL-2.1-or-later
// Allocations, pools and copies. A pool is a memfd, whose first page names its GPU.

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <map>

#include "state.h"

struct CUmemPoolHandle_st {
  int fd = -1;
  ino_t inode = 0;
  bool is_import = false;
  bool is_exported = false;
  int gpu = 0;
  std::array<bool, 2> is_accessible{};  // From each GPU.
  size_t used = 4096;
  size_t capacity = 0;
};

using namespace simulated;

namespace {

struct Span {
  size_t offset = 0;
  size_t size = 0;
  ino_t pool = 0;
};

struct Allocation {
  uint8_t* bytes;
  Span span;
  CUmemoryPool pool;
};

auto& allocations = *new std::map<CUdeviceptr, Allocation>;
auto& pinned = *new std::map<const uint8_t*, const uint8_t*>;  // Starts and ends.
auto& pools = *new std::vector<CUmemoryPool>;

CUdeviceptr add(Span span, CUmemoryPool pool) {
  void* bytes = mmap(nullptr, span.size, PROT_READ | PROT_WRITE,
                     pool ? MAP_SHARED : MAP_PRIVATE | MAP_ANONYMOUS, pool ? pool->fd : -1,
                     static_cast<off_t>(span.offset));
  void* address = mmap(nullptr, span.size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (bytes == MAP_FAILED || address == MAP_FAILED)
    misuse("an allocation that is empty or too large");
  const auto device = reinterpret_cast<CUdeviceptr>(address);
  allocations.emplace(device, Allocation{static_cast<uint8_t*>(bytes), span, pool});
  return device;
}

auto containing(CUdeviceptr address) {
  auto found = allocations.upper_bound(address);
  if (found == allocations.begin() || address - (--found)->first >= found->second.span.size)
    return allocations.end();
  return found;
}

uint8_t* host_pointer(CUdeviceptr address) {
  return reinterpret_cast<uint8_t*>(address);
}

uint8_t* locate(CUmemorytype type, CUdeviceptr address, size_t size, int gpu, bool writes) {
  if (uint8_t* bytes = locate_in_block(address, size, gpu, writes))
    return bytes;
  const auto found = containing(address);
  if (found == allocations.end() && type != CU_MEMORYTYPE_DEVICE)
    return host_pointer(address);
  if (found == allocations.end() || type == CU_MEMORYTYPE_HOST ||
      address - found->first + size > found->second.span.size)
    misuse("an access outside device memory");
  if (found->second.pool && !found->second.pool->is_accessible.at(gpu))
    misuse("an access to a pool without cuMemPoolSetAccess");
  return found->second.bytes + (address - found->first);
}

CUresult copy(CUDA_MEMCPY2D c, CUstream stream, bool wait) {
  if (c.srcMemoryType == CU_MEMORYTYPE_HOST)
    c.srcDevice = reinterpret_cast<CUdeviceptr>(c.srcHost);
  if (c.dstMemoryType == CU_MEMORYTYPE_HOST)
    c.dstDevice = reinterpret_cast<CUdeviceptr>(c.dstHost);
  if (c.WidthInBytes > c.srcPitch || c.WidthInBytes > c.dstPitch)
    return CUDA_ERROR_INVALID_VALUE;
  const auto step = [c, gpu = gpu_at(current()->gpu)] {
    const auto extent = [&](size_t pitch) { return pitch * (c.Height - 1) + c.WidthInBytes; };
    const uint8_t* from = locate(c.srcMemoryType, c.srcDevice, extent(c.srcPitch), gpu, false);
    uint8_t* to = locate(c.dstMemoryType, c.dstDevice, extent(c.dstPitch), gpu, true);
    for (size_t row = 0; row < c.Height; ++row)
      std::memcpy(to + row * c.dstPitch, from + row * c.srcPitch, c.WidthInBytes);
  };
  return run_on(stream, step, wait);
}

CUresult copy(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream, bool wait) {
  return copy({.srcMemoryType = CU_MEMORYTYPE_UNIFIED,
               .srcDevice = from,
               .srcPitch = size,
               .dstMemoryType = CU_MEMORYTYPE_UNIFIED,
               .dstDevice = to,
               .dstPitch = size,
               .WidthInBytes = size,
               .Height = 1},
              stream, wait);
}

ino_t inode_of(int fd) {
  struct stat status {};
  fstat(fd, &status);
  return status.st_ino;
}

}  // namespace

// NOLINTBEGIN(readability-named-parameter,readability-inconsistent-declaration-parameter-name)
extern "C" {

CUresult cuMemPoolCreate(CUmemoryPool* pool, const CUmemPoolProps* properties) {
  if (has_option("no-pools"))
    return CUDA_ERROR_NOT_SUPPORTED;
  const Lock lock(mutex());
  const int fd = memfd_create("cudaipc-simulated", MFD_CLOEXEC);
  const int gpu = gpu_at(properties->location.id);
  if (fd < 0 || write(fd, &gpu, sizeof gpu) < 0)
    return CUDA_ERROR_OPERATING_SYSTEM;
  *pool = pools.emplace_back(new CUmemPoolHandle_st{.fd = fd,
                                                    .inode = inode_of(fd),
                                                    .gpu = gpu,
                                                    .is_accessible = {gpu == 0, gpu == 1},
                                                    .capacity = SIZE_MAX});
#if CUDA_VERSION >= 12020
  (*pool)->capacity = properties->maxSize ? properties->maxSize : SIZE_MAX;
#endif
  return CUDA_SUCCESS;
}

CUresult cuMemPoolDestroy(CUmemoryPool pool) {
  const Lock lock(mutex());
  if (std::erase(pools, pool) == 0)
    misuse("a pool destroyed twice");
  if (std::ranges::any_of(allocations, [pool](const auto& a) { return a.second.pool == pool; }))
    misuse("a pool destroyed before its allocations");
  close(pool->fd);
  delete pool;
  return CUDA_SUCCESS;
}

CUresult cuMemPoolSetAccess(CUmemoryPool pool, const CUmemAccessDesc* access, size_t) {
  const Lock lock(mutex());
  const int gpu = gpu_at(access->location.id);
  if (access->flags != CU_MEM_ACCESS_FLAGS_PROT_READWRITE)
    return CUDA_ERROR_NOT_SUPPORTED;
  if (!can_reach(gpu, pool->gpu))
    return CUDA_ERROR_INVALID_DEVICE;
  pool->is_accessible.at(gpu) = true;
  return CUDA_SUCCESS;
}

CUresult cuMemPoolExportToShareableHandle(void* out, CUmemoryPool pool, CUmemAllocationHandleType,
                                          unsigned long long) {
  const Lock lock(mutex());
  pool->is_exported = true;
  const int fd = *static_cast<int*>(out) = fcntl(pool->fd, F_DUPFD_CLOEXEC, 0);
  return fd < 0 ? CUDA_ERROR_OPERATING_SYSTEM : CUDA_SUCCESS;
}

CUresult cuMemPoolImportFromShareableHandle(CUmemoryPool* pool, void* handle,
                                            CUmemAllocationHandleType, unsigned long long) {
  const Lock lock(mutex());
  const auto fd = static_cast<int>(reinterpret_cast<uintptr_t>(handle));
  int gpu = -1;
  if (pread(fd, &gpu, sizeof gpu, 0) != sizeof gpu || !is_visible(gpu))
    return CUDA_ERROR_INVALID_VALUE;
  for (CUmemoryPool known : pools) {
    if (known->is_import && known->inode == inode_of(fd)) {
      *pool = known;
      return CUDA_SUCCESS;
    }
  }
  const int own = fcntl(fd, F_DUPFD_CLOEXEC, 0);
  if (own < 0)
    return CUDA_ERROR_OPERATING_SYSTEM;
  *pool = pools.emplace_back(
      new CUmemPoolHandle_st{.fd = own, .inode = inode_of(fd), .is_import = true, .gpu = gpu});
  return CUDA_SUCCESS;
}

CUresult cuMemAllocFromPoolAsync(CUdeviceptr* address, size_t size, CUmemoryPool pool, CUstream) {
  const Lock lock(mutex());
  const size_t end = pool->used + (size + 4095) / 4096 * 4096;
  if (end > pool->capacity || ftruncate(pool->fd, static_cast<off_t>(end)) < 0)
    return CUDA_ERROR_OUT_OF_MEMORY;
  *address = add({pool->used, size, pool->inode}, pool);
  pool->used = end;
  return CUDA_SUCCESS;
}

CUresult cuMemPoolExportPointer(CUmemPoolPtrExportData* data, CUdeviceptr address) {
  const Lock lock(mutex());
  const Allocation& allocation = allocations.at(address);
  std::memcpy(data, &allocation.span, sizeof(Span));
  return allocation.pool->is_exported ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemPoolImportPointer(CUdeviceptr* address, CUmemoryPool pool,
                                CUmemPoolPtrExportData* data) {
  const Lock lock(mutex());
  Span span;
  std::memcpy(static_cast<void*>(&span), data, sizeof span);
  if (span.pool != pool->inode)
    return CUDA_ERROR_INVALID_VALUE;
  const auto known = std::ranges::find_if(allocations, [&](const auto& a) {
    return a.second.pool == pool && a.second.span.offset == span.offset;
  });
  *address = known != allocations.end() ? known->first : add(span, pool);
  return CUDA_SUCCESS;
}

CUresult cuMemAlloc_v2(CUdeviceptr* address, size_t size) {
  const Lock lock(mutex());
  *address = add({.size = size}, nullptr);
  return CUDA_SUCCESS;
}

CUresult cuMemAllocPitch_v2(CUdeviceptr* address, size_t* pitch, size_t width, size_t height,
                            unsigned) {
  *pitch = (width + 511) / 512 * 512;
  return cuMemAlloc_v2(address, *pitch * height);
}

CUresult cuMemFree_v2(CUdeviceptr address) {
  Lock lock(mutex());
  if (!allocations.contains(address))
    misuse("memory freed twice");
  // Only for memory from outside a pool does the driver wait for the work on it.
  if (!allocations.at(address).pool) {
    lock.unlock();
    cuCtxSynchronize();
    lock.lock();
  }
  const Allocation freed = allocations.extract(address).mapped();
  munmap(freed.bytes, freed.span.size);
  munmap(host_pointer(address), freed.span.size);
  return CUDA_SUCCESS;
}

CUresult cuMemGetAddressRange_v2(CUdeviceptr* base, size_t* size, CUdeviceptr address) {
  const Lock lock(mutex());
  const auto found = containing(address);
  if (found == allocations.end())
    return CUDA_ERROR_NOT_FOUND;
  *base = found->first;
  *size = found->second.span.size;
  return CUDA_SUCCESS;
}

// For the simulated NVENC: whether cuMemAlloc made it.
bool simulated_is_plain_memory(CUdeviceptr address) {
  const Lock lock(mutex());
  const auto found = containing(address);
  return found != allocations.end() && !found->second.pool;
}

CUresult cuMemHostRegister_v2(void* pointer, size_t size, unsigned) {
  const Lock lock(mutex());
  const auto* start = static_cast<const uint8_t*>(pointer);
  const auto next = pinned.lower_bound(start + size);
  if (next != pinned.begin() && std::prev(next)->second > start)
    return CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED;
  pinned.emplace(start, start + size);
  return CUDA_SUCCESS;
}

CUresult cuMemHostUnregister(void* pointer) {
  const Lock lock(mutex());
  if (pinned.erase(static_cast<const uint8_t*>(pointer)) == 0 || msync(pointer, 1, MS_ASYNC) < 0)
    misuse("host memory unregistered twice, or after it was unmapped");
  return CUDA_SUCCESS;
}

CUresult cuMemAllocHost_v2(void** pointer, size_t size) {
  *pointer = new uint8_t[size];
  return CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void* pointer) {
  delete[] static_cast<uint8_t*>(pointer);
  return CUDA_SUCCESS;
}

CUresult cuMemcpy2DAsync_v2(const CUDA_MEMCPY2D* request, CUstream stream) {
  return copy(*request, stream, false);
}

CUresult cuMemcpy2D_v2(const CUDA_MEMCPY2D* request) {
  return copy(*request, nullptr, true);
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
  return copy(to, from, size, stream, false);
}

CUresult cuMemcpyDtoH_v2(void* to, CUdeviceptr from, size_t size) {
  return copy(reinterpret_cast<CUdeviceptr>(to), from, size, nullptr, true);
}

CUresult cuMemcpyHtoD_v2(CUdeviceptr to, const void* from, size_t size) {
  return copy(to, reinterpret_cast<CUdeviceptr>(from), size, nullptr, true);
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t size, CUstream stream) {
  return run_on(stream, [=, gpu = gpu_at(current()->gpu)] {
    std::memset(locate(CU_MEMORYTYPE_DEVICE, to, size, gpu, true), value, size);
  });
}

}  // extern "C"
// NOLINTEND(readability-named-parameter,readability-inconsistent-declaration-parameter-name)
