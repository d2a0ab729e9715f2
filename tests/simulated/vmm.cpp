// SPDX-License-Identifier: LGPL-2.1-or-later
// Virtual memory management. A block is a memfd, whose first page names its GPU and its size.

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <map>

#include "state.h"

using namespace simulated;

namespace {

constexpr size_t granularity = size_t{2} << 20U;
constexpr off_t head_size = 4096;

struct Head {
  int gpu = -1;
  int is_block = 0;
  size_t size = 0;
};

struct Range {
  size_t size = 0;
  uint8_t* bytes = nullptr;  // While it is mapped.
  int owner = 0;
  std::array<CUmemAccess_flags, 2> access{};
};

auto& blocks = *new std::map<CUmemGenericAllocationHandle, Head>;  // By descriptor.
auto& ranges = *new std::map<CUdeviceptr, Range>;

Range* whole_range(CUdeviceptr address, size_t size) {
  const auto found = ranges.find(address);
  return found != ranges.end() && found->second.size == size ? &found->second : nullptr;
}

}  // namespace

uint8_t* simulated::locate_in_block(CUdeviceptr address, size_t size, int gpu, bool writes) {
  auto found = ranges.upper_bound(address);
  if (found == ranges.begin() || address - (--found)->first >= found->second.size)
    return nullptr;
  const Range& range = found->second;
  const auto needed = writes ? CU_MEM_ACCESS_FLAGS_PROT_READWRITE : CU_MEM_ACCESS_FLAGS_PROT_READ;
  if (!range.bytes || address - found->first + size > range.size || range.access.at(gpu) < needed)
    misuse("an access to a block that cuMemMap and cuMemSetAccess do not allow");
  return range.bytes + (address - found->first);
}

// NOLINTBEGIN(readability-named-parameter,readability-inconsistent-declaration-parameter-name)
extern "C" {

CUresult cuMemGetAllocationGranularity(size_t* step, const CUmemAllocationProp*,
                                       CUmemAllocationGranularity_flags) {
  *step = granularity;
  return CUDA_SUCCESS;
}

CUresult cuMemCreate(CUmemGenericAllocationHandle* handle, size_t size,
                     const CUmemAllocationProp* properties, unsigned long long) {
  if (size == 0 || size % granularity != 0)
    return CUDA_ERROR_INVALID_VALUE;
  const Head head{gpu_at(properties->location.id), 1, size};
  const int fd = memfd_create("cudaipc-simulated", MFD_CLOEXEC);
  if (fd < 0 || write(fd, &head, sizeof head) < 0 ||
      ftruncate(fd, head_size + static_cast<off_t>(size)) < 0)
    return CUDA_ERROR_OPERATING_SYSTEM;
  const Lock lock(mutex());
  *handle = blocks.emplace(fd, head).first->first;
  return CUDA_SUCCESS;
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
  const Lock lock(mutex());
  if (blocks.erase(handle) == 0)
    misuse("a block released twice");
  close(static_cast<int>(handle));
  return CUDA_SUCCESS;
}

CUresult cuMemExportToShareableHandle(void* out, CUmemGenericAllocationHandle handle,
                                      CUmemAllocationHandleType, unsigned long long) {
  const int fd = *static_cast<int*>(out) = fcntl(static_cast<int>(handle), F_DUPFD_CLOEXEC, 0);
  return fd < 0 ? CUDA_ERROR_OPERATING_SYSTEM : CUDA_SUCCESS;
}

CUresult cuMemImportFromShareableHandle(CUmemGenericAllocationHandle* handle, void* value,
                                        CUmemAllocationHandleType) {
  const auto fd = static_cast<int>(reinterpret_cast<uintptr_t>(value));
  Head head;
  if (pread(fd, &head, sizeof head, 0) != sizeof head || !head.is_block || !is_visible(head.gpu))
    return CUDA_ERROR_INVALID_VALUE;
  const int own = fcntl(fd, F_DUPFD_CLOEXEC, 0);
  if (own < 0)
    return CUDA_ERROR_OPERATING_SYSTEM;
  const Lock lock(mutex());
  *handle = blocks.emplace(own, head).first->first;
  return CUDA_SUCCESS;
}

CUresult cuMemAddressReserve(CUdeviceptr* address, size_t size, size_t, CUdeviceptr,
                             unsigned long long) {
  if (size == 0 || size % granularity != 0)
    return CUDA_ERROR_INVALID_VALUE;
  void* start = mmap(nullptr, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED)
    return CUDA_ERROR_OUT_OF_MEMORY;
  const Lock lock(mutex());
  *address = ranges.emplace(reinterpret_cast<CUdeviceptr>(start), Range{size}).first->first;
  return CUDA_SUCCESS;
}

CUresult cuMemAddressFree(CUdeviceptr address, size_t size) {
  const Lock lock(mutex());
  const Range* range = whole_range(address, size);
  if (!range || range->bytes)
    misuse("addresses freed twice, in part, or while they are mapped");
  ranges.erase(address);
  munmap(reinterpret_cast<void*>(address), size);
  return CUDA_SUCCESS;
}

CUresult cuMemMap(CUdeviceptr address, size_t size, size_t offset,
                  CUmemGenericAllocationHandle handle, unsigned long long) {
  const Lock lock(mutex());
  Range* range = whole_range(address, size);
  const Head& head = blocks.at(handle);
  if (!range || range->bytes || offset != 0 || size > head.size)
    return CUDA_ERROR_INVALID_VALUE;
  void* bytes =
      mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, static_cast<int>(handle), head_size);
  if (bytes == MAP_FAILED)
    return CUDA_ERROR_OUT_OF_MEMORY;
  *range = {size, static_cast<uint8_t*>(bytes), head.gpu};
  return CUDA_SUCCESS;
}

CUresult cuMemUnmap(CUdeviceptr address, size_t size) {
  const Lock lock(mutex());
  Range* range = whole_range(address, size);
  if (!range || !range->bytes)
    misuse("a block unmapped twice, or in part");
  munmap(range->bytes, size);
  *range = {size};
  return CUDA_SUCCESS;
}

CUresult cuMemSetAccess(CUdeviceptr address, size_t size, const CUmemAccessDesc* access, size_t) {
  const Lock lock(mutex());
  Range* range = whole_range(address, size);
  const int gpu = gpu_at(access->location.id);
  if (!range || !range->bytes)
    return CUDA_ERROR_INVALID_VALUE;
  if (!can_reach(gpu, range->owner))
    return CUDA_ERROR_INVALID_DEVICE;
  range->access.at(gpu) = access->flags;
  return CUDA_SUCCESS;
}

}  // extern "C"
// NOLINTEND(readability-named-parameter,readability-inconsistent-declaration-parameter-name)
