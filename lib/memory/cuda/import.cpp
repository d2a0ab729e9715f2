// SPDX-License-Identifier: LGPL-2.1-or-later
// Importing pools and slots, through the process's import table.
//
// The driver gives every importer in a process the same pool handle and the same slot addresses,
// and the first cuMemFree unmaps a slot for them all. So each pool is imported once, counted, and
// freed by its last user.

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "memory/cuda/context.h"

namespace cudaipc::cuda {
namespace {

using Record = cudaipc_import;

bool is_pool(const Record& record) {
  return record.users > 0;
}

CUmemoryPool pool_of(const Record& record) {
  return reinterpret_cast<CUmemoryPool>(as_pointer(record.handle));
}

// The table, locked. Adding a record moves the others.
class Imports {
 public:
  std::span<Record> all() const { return {table_.records, table_.count}; }

  template <class Test>
  Record* find(const Test& test) const {
    const auto found = std::ranges::find_if(all(), test);
    return found == all().end() ? nullptr : &*found;
  }
  Record* find_pool(uint64_t id) const {
    return find([id](const Record& record) { return is_pool(record) && record.pool_id == id; });
  }

  // The room comes first, so that no import is made which the table cannot take.
  template <class Import>
  Record* add(const Import& import) {
    // NOLINTNEXTLINE(cppcoreguidelines-no-malloc): other releases reallocate it too.
    void* grown = std::realloc(table_.records, (table_.count + 1) * sizeof(Record));
    if (!grown)
      throw std::bad_alloc();
    table_.records = static_cast<Record*>(grown);
    table_.records[table_.count] = import();
    return &table_.records[table_.count++];
  }
  void remove_pool(uint64_t id) {
    const Record* end = std::remove_if(table_.records, table_.records + table_.count,
                                       [id](const Record& record) { return record.pool_id == id; });
    table_.count = static_cast<size_t>(end - table_.records);
  }

 private:
  PoolLock lock_;
  cudaipc_import_table& table_ = lock_.table();
};

// The driver does not support read-only access to an import.
CUresult grant_access(CUmemoryPool pool, CUdevice device) {
  const CUmemAccessDesc access = access_for(device, CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
  return driver().pool_set_access(pool, &access, 1);
}

Record import_new_pool(const Imports& imports, uint64_t id, CUdevice device, const Fd& fd) {
  CUmemoryPool pool = nullptr;
  // Unlike the export call, this one takes the fd's value, cast to a pointer.
  check(driver().pool_import(&pool, as_pointer(static_cast<CUdeviceptr>(fd.get())),
                             CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0),
        "cuMemPoolImportFromShareableHandle", cannot_import);
  if (imports.find(
          [pool](const Record& other) { return is_pool(other) && pool_of(other) == pool; }))
    throw Error(Errc::protocol, "one pool under two ids");

  const CUresult result = grant_access(pool, device);
  if (result != CUDA_SUCCESS)
    driver().pool_destroy(pool);
  check(result, "cuMemPoolSetAccess", cannot_import);
  return {.pool_id = id, .handle = reinterpret_cast<uintptr_t>(pool), .users = 1};
}

Record import_new_slot(const Imports& imports, const Record& pool, uint64_t id,
                       const ExportData& export_data) {
  CUmemPoolPtrExportData data{};
  std::memcpy(&data, export_data.data(), sizeof data);
  CUdeviceptr address = 0;
  check(driver().pointer_import(&address, pool_of(pool), &data), "cuMemPoolImportPointer",
        cannot_import);
  if (imports.find([&](const Record& other) {
        return !is_pool(other) && other.pool_id == pool.pool_id && other.handle == address;
      }))
    throw Error(Errc::protocol, "one slot under two ids");

  CUdeviceptr base = 0;
  size_t size = 0;
  const CUresult result = driver().address_range(&base, &size, address);
  if (result != CUDA_SUCCESS)
    driver().free(address);
  check(result, "cuMemGetAddressRange");
  return {
      .pool_id = pool.pool_id, .slot_id = id, .handle = address, .size = size - (address - base)};
}

class CudaImport : public ImportedPool {
 public:
  CudaImport(SharedContext context, uint64_t id, const Fd& fd)
      : context_(std::move(context)), id_(id) {
    const Scope scope(context_->handle());
    Imports imports;
    if (Record* pool = imports.find_pool(id_)) {
      // Its other users may be on another GPU.
      check(grant_access(pool_of(*pool), context_->device()), "cuMemPoolSetAccess", cannot_import);
      ++pool->users;
    } else {
      imports.add([&] { return import_new_pool(imports, id_, context_->device(), fd); });
    }
  }

  ~CudaImport() override {
    clean_up(context_->handle(), [this] {
      Imports imports;
      Record& pool = *imports.find_pool(id_);
      if (pool.users > 1) {
        --pool.users;
        return;
      }
      for (const Record& record : imports.all()) {
        if (record.pool_id == id_ && !is_pool(record))
          driver().free(record.handle);
      }
      driver().pool_destroy(pool_of(pool));
      imports.remove_pool(id_);
    });
  }

  Pointer import(uint64_t slot_id, uint64_t size, const ExportData& export_data) override {
    const Scope scope(context_->handle());
    Imports imports;
    const Record* slot = imports.find([&](const Record& record) {
      return !is_pool(record) && record.pool_id == id_ && record.slot_id == slot_id;
    });
    if (!slot) {
      slot = imports.add(
          [&] { return import_new_slot(imports, *imports.find_pool(id_), slot_id, export_data); });
    }
    if (size > slot->size)
      throw Error(Errc::protocol, "a slot that reaches beyond its allocation");
    return as_pointer(slot->handle);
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
