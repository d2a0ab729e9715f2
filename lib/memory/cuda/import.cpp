// SPDX-License-Identifier: LGPL-2.1-or-later
// The process's import table.
//
// The driver gives every importer in a process the same pool handle and the same slot addresses,
// and the first cuMemFree unmaps a slot for them all. So each pool is imported once, counted, and
// freed by its last user.

#include <cstring>
#include <map>

#include "memory/cuda/context.h"

namespace cudaipc::cuda {
namespace {

constexpr const char* cannot_import =
    "check that both processes use the same GPU and driver, and that `cudaipc doctor` passes";

struct ImportedSlot {
  CUdeviceptr address = 0;
  uint64_t size = 0;  // As the driver reports it, whatever the producer says.
};

struct Entry {
  CUmemoryPool pool = nullptr;
  std::map<uint64_t, ImportedSlot> slots;
  unsigned users = 0;
};

// By pool id. Never destroyed, since a link can outlive main().
std::map<uint64_t, Entry>& table() {
  static auto* entries = new std::map<uint64_t, Entry>;
  return *entries;
}

CUmemoryPool import_new_pool(CUdevice device, const Fd& fd) {
  CUmemoryPool pool = nullptr;
  // Unlike the export call, this one takes the fd's value, cast to a pointer.
  check(driver().pool_import(&pool, as_pointer(static_cast<CUdeviceptr>(fd.get())),
                             CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0),
        "cuMemPoolImportFromShareableHandle", cannot_import);
  for (const auto& [id, entry] : table()) {
    if (entry.pool == pool)
      throw Error(Errc::protocol, "one pool under two ids");
  }

  // The driver does not support read-only access to an import.
  CUmemAccessDesc access{};
  access.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  access.location.id = device;
  access.flags = CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
  const CUresult result = driver().pool_set_access(pool, &access, 1);
  if (result != CUDA_SUCCESS)
    driver().pool_destroy(pool);
  check(result, "cuMemPoolSetAccess", cannot_import);
  return pool;
}

ImportedSlot import_new_slot(const Entry& entry, const ExportData& export_data) {
  CUmemPoolPtrExportData data{};
  std::memcpy(&data, export_data.data(), sizeof data);
  CUdeviceptr address = 0;
  check(driver().pointer_import(&address, entry.pool, &data), "cuMemPoolImportPointer",
        cannot_import);
  for (const auto& [id, slot] : entry.slots) {
    if (slot.address == address)
      throw Error(Errc::protocol, "one slot under two ids");
  }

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
    const std::lock_guard lock(pool_mutex());
    if (!table().contains(id_)) {
      CUmemoryPool pool = import_new_pool(context_->device(), fd);
      table()[id_].pool = pool;
    }
    ++table().at(id_).users;
  }

  ~CudaImport() override {
    clean_up(context_->handle(), [this] {
      const std::lock_guard lock(pool_mutex());
      Entry& entry = table().at(id_);
      if (--entry.users > 0)
        return;
      for (const auto& [id, slot] : entry.slots)
        driver().free(slot.address);
      driver().pool_destroy(entry.pool);
      table().erase(id_);
    });
  }

  Pointer import(uint64_t slot_id, uint64_t size, const ExportData& export_data) override {
    const Scope scope(context_->handle());
    const std::lock_guard lock(pool_mutex());
    Entry& entry = table().at(id_);
    auto slot = entry.slots.find(slot_id);
    if (slot == entry.slots.end())
      slot = entry.slots.emplace(slot_id, import_new_slot(entry, export_data)).first;
    if (size > slot->second.size)
      throw Error(Errc::protocol, "a slot that reaches beyond its allocation");
    return as_pointer(slot->second.address);
  }

 private:
  SharedContext context_;
  uint64_t id_;
};

}  // namespace

std::unique_ptr<ImportedPool> import_pool(SharedContext context, uint64_t pool_id, const Fd& fd) {
  return std::make_unique<CudaImport>(std::move(context), pool_id, fd);
}

}  // namespace cudaipc::cuda
