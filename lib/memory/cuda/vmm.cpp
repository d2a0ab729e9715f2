// SPDX-License-Identifier: LGPL-2.1-or-later
// Pools of the VMM type. Each is one block from cuMemCreate, and a slot is an offset into it.
//
// Two imports of a block are independent mappings, so these need no import table.

#include <algorithm>
#include <cstring>

#include "memory/cuda/context.h"
#include "memory/cuda/cuda.h"
#include "os/rounding.h"

namespace cudaipc::cuda {
namespace {

constexpr const char* cannot_export_block =
    "this GPU or driver cannot export VMM blocks; use pool-type=mempool, or backend=host";

// As in a memory pool. A texture needs this much.
constexpr uint64_t slot_alignment = 512;

// A block takes all its memory at once, and costs each peer a descriptor. So it has room for a few
// slots, or for half as much again as the stream uses already.
uint64_t capacity_for(const PoolPlan& plan) {
  constexpr uint64_t few_slots = 3;
  constexpr uint64_t most_for_several = uint64_t{128} << 20U;
  const uint64_t slot = round_up(std::max<uint64_t>(plan.slot_size, 1), slot_alignment);
  const uint64_t wanted = std::max(few_slots * slot, plan.bytes_in_use / 2);
  return std::max<uint64_t>(std::min(wanted, most_for_several) / slot, 1) * slot;
}

// A block in this process's address space. The destructor undoes the steps that have been taken.
class Block {
 public:
  explicit Block(SharedContext context) : context_(std::move(context)) {}
  Block(const Block&) = delete;
  ~Block() {
    clean_up(context_->handle(), [this] {
      if (is_mapped_)
        driver().unmap(address_, size_);
      if (address_)
        driver().address_free(address_, size_);
      if (handle_)
        driver().block_release(*handle_);
    });
  }

  // Takes the handle. The driver refuses a size beyond the block's own.
  void map(CUmemGenericAllocationHandle handle, uint64_t size, CUmemAccess_flags flags,
           const char* advice) {
    handle_ = handle;
    size_ = size;
    CUdeviceptr address = 0;
    check(driver().address_reserve(&address, size_, 0, 0, 0), "cuMemAddressReserve", advice);
    address_ = address;
    check(driver().map(address_, size_, 0, handle, 0), "cuMemMap", advice);
    is_mapped_ = true;
    const CUmemAccessDesc access = access_for(context_->device(), flags);
    check(driver().set_access(address_, size_, &access, 1), "cuMemSetAccess", advice);
  }

  bool contains(uint64_t offset, uint64_t size) const {
    return offset <= size_ && size <= size_ - offset;
  }
  Pointer at(uint64_t offset) const { return as_pointer(address_ + offset); }

 private:
  SharedContext context_;
  std::optional<CUmemGenericAllocationHandle> handle_;
  CUdeviceptr address_ = 0;
  uint64_t size_ = 0;
  bool is_mapped_ = false;
};

class VmmPool : public ExportedPool {
 public:
  VmmPool(const SharedContext& context, uint64_t capacity) : block_(context) {
    CUmemAllocationProp properties{};
    properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
    properties.requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
    properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
    properties.location.id = context->device();

    const Scope scope(context->handle());
    size_t step = 0;
    check(driver().block_granularity(&step, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM),
          "cuMemGetAllocationGranularity", cannot_export_block);
    const uint64_t size = round_up(capacity, step);
    CUmemGenericAllocationHandle handle = 0;
    check(driver().block_create(&handle, size, &properties, 0), "cuMemCreate", cannot_export_block);
    block_.map(handle, size, CU_MEM_ACCESS_FLAGS_PROT_READWRITE, cannot_export_block);

    int fd = -1;
    check(driver().block_export(&fd, handle, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0),
          "cuMemExportToShareableHandle", cannot_export_block);
    fd_ = own_export(fd);
    shape_ = {PoolType::vmm, size};
  }

  bool has_room(uint64_t size) const final { return block_.contains(used_, size); }

  Allocation allocate(uint64_t size) override {
    if (!has_room(size))
      throw Error(Errc::no_memory, "the VMM block is full");
    Allocation allocation{.data = block_.at(used_)};
    std::memcpy(allocation.export_data.data(), &used_, sizeof used_);
    used_ += round_up(size, slot_alignment);
    return allocation;
  }

 private:
  Block block_;
  uint64_t used_ = 0;
};

class VmmImport : public ImportedPool {
 public:
  VmmImport(const SharedContext& context, uint64_t size, const Fd& fd) : block_(context) {
    const Scope scope(context->handle());
    CUmemGenericAllocationHandle handle = 0;
    // It takes the fd's value, cast to a pointer.
    check(driver().block_import(&handle, as_pointer(static_cast<CUdeviceptr>(fd.get())),
                                CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR),
          "cuMemImportFromShareableHandle", cannot_import);
    block_.map(handle, size, CU_MEM_ACCESS_FLAGS_PROT_READ, cannot_import);
    has_mapped_read_only = true;
  }

  Pointer import(uint64_t /*slot_id*/, uint64_t size, const ExportData& export_data) override {
    uint64_t offset = 0;
    std::memcpy(&offset, export_data.data(), sizeof offset);
    if (offset % slot_alignment != 0 || !block_.contains(offset, size))
      throw Error(Errc::protocol, "a slot that reaches beyond its block, or is not aligned");
    return block_.at(offset);
  }

 private:
  Block block_;
};

}  // namespace

std::unique_ptr<ExportedPool> create_block(const SharedContext& context, const PoolPlan& plan) {
  const uint64_t capacity = capacity_for(plan);
  try {
    return std::make_unique<VmmPool>(context, capacity);
  } catch (const Error& error) {
    // There may be memory for one slot, though not for several.
    if (error.code() != Errc::no_memory || capacity < 2 * plan.slot_size)
      throw;
    return std::make_unique<VmmPool>(context, plan.slot_size);
  }
}

std::unique_ptr<ImportedPool> import_block(const SharedContext& context, uint64_t size,
                                           const Fd& fd) {
  return std::make_unique<VmmImport>(context, size, fd);
}

}  // namespace cudaipc::cuda
