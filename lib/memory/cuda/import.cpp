// SPDX-License-Identifier: LGPL-2.1-or-later
// Importing pools and slots, through the process's import table.
//
// The driver gives every importer in a process the same pool handle and the same slot addresses,
// and the first cuMemFree unmaps a slot for them all. So each pool is imported once, counted, and
// freed by its last user.

#include <algorithm>
#include <cstring>
#include <map>

#include "memory/cuda/context.h"

namespace cudaipc::cuda {
namespace {

struct SlotImport {
  CUdeviceptr address = 0;
  uint64_t size = 0;  // As the driver reports it.
};

struct PoolImport {
  CUmemoryPool handle = nullptr;
  size_t users = 0;  // The last one frees the pool and its slots.
  std::map<uint64_t, SlotImport> slots;
};

// By pool id. Never destroyed, since threads can outlive main().
std::map<uint64_t, PoolImport>& import_table(const PoolLock& /*held*/) {
  static auto* const table = new std::map<uint64_t, PoolImport>;
  return *table;
}

// The entry comes first, so that no import is made which the table has no memory for.
template <class Entry, class Import>
Entry& find_or_import(std::map<uint64_t, Entry>& entries, uint64_t id, const Import& import) {
  const auto [entry, is_new] = entries.try_emplace(id);
  try {
    if (is_new)
      entry->second = import();
  } catch (...) {
    entries.erase(entry);
    throw;
  }
  return entry->second;
}

// The driver does not support read-only access to an import.
CUresult grant_access(CUmemoryPool pool, CUdevice device) {
  const CUmemAccessDesc access = access_for(device, CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
  return driver().pool_set_access(pool, &access, 1);
}

PoolImport import_new_pool(const PoolLock& lock, CUdevice device, const Fd& fd) {
  CUmemoryPool pool = nullptr;
  // Unlike the export call, this one takes the fd's value, cast to a pointer.
  check(driver().pool_import(&pool, as_pointer(static_cast<CUdeviceptr>(fd.get())),
                             CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0),
        "cuMemPoolImportFromShareableHandle", cannot_import);
  if (std::ranges::any_of(import_table(lock),
                          [pool](const auto& other) { return other.second.handle == pool; }))
    throw Error(Errc::protocol, "one pool under two ids");

  const CUresult result = grant_access(pool, device);
  if (result != CUDA_SUCCESS)
    driver().pool_destroy(pool);
  check(result, "cuMemPoolSetAccess", cannot_import);
  return {pool};
}

SlotImport import_new_slot(const PoolImport& pool, const ExportData& export_data) {
  CUmemPoolPtrExportData data{};
  std::memcpy(&data, export_data.data(), sizeof data);
  CUdeviceptr address = 0;
  check(driver().pointer_import(&address, pool.handle, &data), "cuMemPoolImportPointer",
        cannot_import);
  if (std::ranges::any_of(pool.slots,
                          [&](const auto& other) { return other.second.address == address; }))
    throw Error(Errc::protocol, "one slot under two ids");

  CUdeviceptr base = 0;
  size_t size = 0;
  const CUresult result = driver().address_range(&base, &size, address);
  if (result != CUDA_SUCCESS)
    driver().free(address);
  check(result, "cuMemGetAddressRange");
  return {address, size - (address - base)};
}

class CudaImport : public ImportedPool {
 public:
  CudaImport(SharedContext context, uint64_t id, const Fd& fd)
      : context_(std::move(context)), id_(id) {
    const Scope scope(context_->handle());
    const PoolLock lock;
    pool_ = &find_or_import(import_table(lock), id_,
                            [&] { return import_new_pool(lock, context_->device(), fd); });
    // Its other users may be on another GPU.
    if (pool_->users > 0)
      check(grant_access(pool_->handle, context_->device()), "cuMemPoolSetAccess", cannot_import);
    ++pool_->users;
  }

  ~CudaImport() override {
    clean_up(context_->handle(), [this] {
      const PoolLock lock;
      if (--pool_->users > 0)
        return;
      for (const auto& [id, slot] : pool_->slots)
        driver().free(slot.address);
      driver().pool_destroy(pool_->handle);
      import_table(lock).erase(id_);
    });
  }

  Pointer import(uint64_t slot_id, uint64_t size, const ExportData& export_data) override {
    const Scope scope(context_->handle());
    const PoolLock lock;
    const SlotImport& slot =
        find_or_import(pool_->slots, slot_id, [&] { return import_new_slot(*pool_, export_data); });
    if (size > slot.size)
      throw Error(Errc::protocol, "a slot that reaches beyond its allocation");
    return as_pointer(slot.address);
  }

 private:
  SharedContext context_;
  uint64_t id_;
  PoolImport* pool_ = nullptr;  // Guarded by the PoolLock.
};

}  // namespace

std::unique_ptr<ImportedPool> import_pool(SharedContext context, uint64_t pool_id, const Fd& fd) {
  return std::make_unique<CudaImport>(std::move(context), pool_id, fd);
}

}  // namespace cudaipc::cuda
