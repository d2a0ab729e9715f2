// SPDX-License-Identifier: LGPL-2.1-or-later
#include "memory/host/host.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <algorithm>
#include <cstring>

namespace cudaipc {
namespace {

constexpr uint64_t slot_alignment = 4096;

class Mapping {
 public:
  Mapping(const Fd& fd, uint64_t size, int protection)
      : data_(mmap(nullptr, size, protection, MAP_SHARED | MAP_NORESERVE, fd.get(), 0)),
        size_(size) {
    if (data_ == MAP_FAILED)
      throw_errno("map a host memory pool");
  }
  Mapping(const Mapping&) = delete;
  ~Mapping() { munmap(data_, size_); }

  bool contains(uint64_t offset, uint64_t size) const {
    return offset <= size_ && size <= size_ - offset;
  }
  Pointer at(uint64_t offset) const { return static_cast<Pointer>(data_) + offset; }

 private:
  void* data_;
  uint64_t size_;
};

uint64_t whole_pages(uint64_t size) {
  return (size + slot_alignment - 1) / slot_alignment * slot_alignment;
}

// Both peers map a whole pool, which counts towards `ulimit -v`, and which mlockall() fills with
// real memory. A sealed one cannot grow. So each has room for a few slots, or half as much again as
// the stream uses already.
uint64_t capacity_for(const PoolPlan& plan) {
  constexpr uint64_t least_capacity = uint64_t{1} << 20U;
  constexpr uint64_t few_slots = 4;
  constexpr uint64_t most_for_a_few = uint64_t{64} << 20U;
  const uint64_t slot = whole_pages(std::max<uint64_t>(plan.slot_size, 1));
  const uint64_t wanted = std::max(
      {slot, least_capacity, std::min(few_slots * slot, most_for_a_few), plan.bytes_in_use / 2});

  // A memfd is a file, and one beyond this limit would raise SIGXFSZ.
  rlimit files{};
  getrlimit(RLIMIT_FSIZE, &files);
  if (slot > files.rlim_cur) {
    throw Error(Errc::limit, "a slot of ", slot,
                " bytes exceeds this process's file size limit of ", files.rlim_cur,
                ", which applies to shared host memory; raise it (ulimit -f)");
  }
  return std::min<uint64_t>(wanted, files.rlim_cur) / slot * slot;
}

Fd sparse_memfd(uint64_t size) {
  Fd fd(memfd_create("cudaipc", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  // A lack of descriptors, like one of memory, need not end a stream that has slots already.
  if (!fd)
    throw Error(Errc::no_memory, "cannot create a host memory pool: ", describe_errno(errno));
  if (ftruncate(fd.get(), static_cast<off_t>(size)) < 0)
    throw_errno("size a host memory pool");
  return fd;
}

class HostPool : public ExportedPool {
 public:
  explicit HostPool(uint64_t capacity)
      : fd_(std::make_shared<Fd>(sparse_memfd(capacity))),
        mapping_(*fd_, capacity, PROT_READ | PROT_WRITE) {
    // Leaves our own mapping as the only writable one. Kernels before 5.1 lack this seal.
    fcntl(fd_->get(), F_ADD_SEALS, F_SEAL_FUTURE_WRITE);
    if (fcntl(fd_->get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) < 0)
      throw_errno("seal a host memory pool");
  }

  const SharedFd& fd() const override { return fd_; }
  bool has_room(uint64_t size) const final { return mapping_.contains(used_, size); }

  Allocation allocate(uint64_t size) override {
    if (!has_room(size))
      throw Error(Errc::no_memory, "the host memory pool is full");
    // Without this, a lack of memory would show as SIGBUS on the first write.
    while (fallocate(fd_->get(), 0, static_cast<off_t>(used_), static_cast<off_t>(size)) < 0) {
      if (errno == EOPNOTSUPP)
        break;
      if (errno != EINTR)
        throw_errno("allocate host memory for a frame");
    }
    Allocation allocation{.data = mapping_.at(used_)};
    std::memcpy(allocation.export_data.data(), &used_, sizeof used_);
    used_ += whole_pages(size);
    return allocation;
  }

 private:
  SharedFd fd_;
  Mapping mapping_;
  uint64_t used_ = 0;
};

// Reading a file that its owner can shrink, or that has holes it cannot fill, ends in SIGBUS.
uint64_t sealed_size(const Fd& fd) {
  const int seals = fcntl(fd.get(), F_GET_SEALS);
  struct stat status {};
  struct statfs system {};
  if (seals < 0 || !(seals & F_SEAL_SHRINK) || fstat(fd.get(), &status) < 0 ||
      fstatfs(fd.get(), &system) < 0 || system.f_type == HUGETLBFS_MAGIC || status.st_size == 0)
    throw Error(Errc::protocol, "host memory that is not a sealed memfd");
  return static_cast<uint64_t>(status.st_size);
}

class HostImport : public ImportedPool {
 public:
  explicit HostImport(const Fd& fd) : mapping_(fd, sealed_size(fd), PROT_READ) {}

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
    return std::make_unique<HostPool>(capacity_for(plan));
  }

  std::unique_ptr<ImportedPool> import_pool(uint64_t /*pool_id*/, const Fd& fd) override {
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

  void copy_on(GpuStream /*stream*/, std::span<const Copy> copies) override { copy(copies); }

  std::unique_ptr<Fence> fence(const Work& /*work*/) override { return nullptr; }
};

}  // namespace

std::shared_ptr<Device> host_device() {
  return std::make_shared<HostDevice>();
}

}  // namespace cudaipc
