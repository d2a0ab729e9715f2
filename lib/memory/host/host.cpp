// SPDX-License-Identifier: LGPL-2.1-or-later
#include "memory/host/host.h"

#include <algorithm>
#include <cstring>

#include "os/rounding.h"
#include "os/shared_memory.h"

namespace cudaipc {
namespace {

constexpr uint64_t slot_alignment = 4096;

// Both peers map a whole pool, which counts towards `ulimit -v`, and which mlockall() fills with
// real memory. A sealed one cannot grow. So each has room for a few slots, or half as much again as
// the stream uses already.
uint64_t capacity_for(const PoolPlan& plan) {
  constexpr uint64_t least_capacity = uint64_t{1} << 20U;
  constexpr uint64_t few_slots = 4;
  constexpr uint64_t most_for_a_few = uint64_t{64} << 20U;
  const uint64_t slot = round_up(std::max<uint64_t>(plan.slot_size, 1), slot_alignment);
  const uint64_t wanted = std::max(
      {slot, least_capacity, std::min(few_slots * slot, most_for_a_few), plan.bytes_in_use / 2});

  const uint64_t limit = largest_memfd();
  if (slot > limit) {
    throw Error(Errc::limit, "a slot of ", slot,
                " bytes exceeds this process's file size limit of ", limit,
                ", which applies to shared host memory; raise it (ulimit -f)");
  }
  return std::min(wanted, limit) / slot * slot;
}

class HostPool : public ExportedPool {
 public:
  HostPool(Fd memfd, uint64_t capacity) : mapping_(Mapping::of_own(memfd, capacity)) {
    fd_ = std::make_shared<Fd>(std::move(memfd));
  }
  bool has_room(uint64_t size) const final { return mapping_.contains(used_, size); }

  Allocation allocate(uint64_t size) override {
    if (!has_room(size))
      throw Error(Errc::no_memory, "the host memory pool is full");
    reserve(*fd_, used_, size);
    Allocation allocation{.data = mapping_.at(used_)};
    std::memcpy(allocation.export_data.data(), &used_, sizeof used_);
    used_ += round_up(size, slot_alignment);
    return allocation;
  }

 private:
  Mapping mapping_;
  uint64_t used_ = 0;
};

class HostImport : public ImportedPool {
 public:
  explicit HostImport(const Fd& fd) : mapping_(Mapping::of_peer(fd)) {}

  Pointer import(uint64_t /*slot_id*/, uint64_t size, const ExportData& export_data) override {
    uint64_t offset = 0;
    std::memcpy(&offset, export_data.data(), sizeof offset);
    if (!mapping_.contains(offset, size))
      throw Error(Errc::protocol, "a slot that reaches beyond its pool");
    return mapping_.at(offset);
  }

 private:
  Mapping mapping_;
};

class HostDevice : public Device {
 public:
  Location location() const override { return {}; }
  uint32_t row_alignment() const override { return 4; }

  std::unique_ptr<ExportedPool> create_pool(const PoolPlan& plan) override {
    const uint64_t capacity = capacity_for(plan);
    return std::make_unique<HostPool>(make_memfd("cudaipc", capacity), capacity);
  }

  std::unique_ptr<ImportedPool> import_pool(uint64_t /*pool_id*/, PoolShape /*shape*/,
                                            const Fd& fd) override {
    return std::make_unique<HostImport>(fd);
  }

  std::shared_ptr<uint8_t> allocate(uint64_t size) override {
    return {new uint8_t[size], [](const uint8_t* data) { delete[] data; }};
  }

  void copy(std::span<const Copy> copies) override {
    for (const Copy& copy : copies) {
      if (copy.to.memory != Backend::host || copy.from.memory != Backend::host)
        throw Error(Errc::invalid, "the host backend cannot copy GPU memory");
      for (uint64_t row = 0; row < copy.rows && copy.row_bytes > 0; ++row) {
        std::memcpy(copy.to.data + row * copy.to.stride, copy.from.data + row * copy.from.stride,
                    copy.row_bytes);
      }
    }
  }

  std::unique_ptr<Fence> mark(const Work& /*work*/) override { return nullptr; }
};

}  // namespace

std::shared_ptr<Device> host_device() {
  return std::make_shared<HostDevice>();
}

}  // namespace cudaipc
