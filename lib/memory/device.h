// SPDX-License-Identifier: LGPL-2.1-or-later
// The interface of both memory backends.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "os/clock.h"
#include "os/fd.h"
#include "os/location.h"

namespace cudaipc {

// A host or a device address, depending on the backend.
using Pointer = uint8_t*;

// A CUstream. Null is the legacy default stream.
using GpuStream = void*;

class Device;

// Marks the work that was queued when it was made.
class Fence {
 public:
  virtual ~Fence() = default;
  // Throws if the work failed.
  virtual void wait() = 0;
  // Returns once wait() would not sleep, or at `until`. Reports nothing.
  virtual void poll(Time until) = 0;
};

// Chooses the work that a fence covers, and owns the streams that it names. Thread-safe.
class FencePolicy {
 public:
  virtual ~FencePolicy() = default;
  // As Device::fence().
  virtual std::unique_ptr<Fence> fence(Device& device) = 0;
};

// The GPU work that a fence covers. By default, none.
struct Work {
  bool whole_context = false;
  std::vector<GpuStream> streams;
  std::shared_ptr<FencePolicy> policy;  // Instead of the two above.
  // Its fence may be made at a later time. By then an application could have destroyed its streams,
  // or started a graph capture that a fence of the context would spoil.
  bool may_be_fenced_later = false;

  static Work in_context() { return {.whole_context = true, .may_be_fenced_later = true}; }
  static Work on(GpuStream stream) { return {.streams = {stream}}; }
  static Work by(std::shared_ptr<FencePolicy> policy) {
    return {.policy = std::move(policy), .may_be_fenced_later = true};
  }

  static Work none() { return {.may_be_fenced_later = true}; }
  bool operator==(const Work&) const = default;
};

// What an importer must know of a pool, beside its descriptor.
struct PoolShape {
  PoolType type = PoolType::automatic;
  uint64_t size = 0;  // Of a VMM block.
};

// Memory that this process exports. Its slots are freed together, when it is destroyed. One thread
// at a time may allocate.
class ExportedPool {
 public:
  struct Allocation {
    Pointer data = nullptr;
    ExportData export_data{};
  };

  virtual ~ExportedPool() = default;
  // GPU memory returns only when every copy of this is closed.
  const SharedFd& fd() const { return fd_; }
  PoolShape shape() const { return shape_; }
  virtual bool has_room(uint64_t size) const = 0;
  // Throws Errc::no_memory if the machine has none left.
  virtual Allocation allocate(uint64_t size) = 0;

 protected:
  SharedFd fd_;
  PoolShape shape_;
};

// A producer's memory in this process. Its slots are unmapped together, when it is destroyed.
class ImportedPool {
 public:
  virtual ~ImportedPool() = default;
  // Throws unless the slot really has `size` bytes.
  virtual Pointer import(uint64_t slot_id, uint64_t size, const ExportData& export_data) = 0;
};

// One end of a copy.
struct Rows {
  Pointer data = nullptr;
  uint64_t stride = 0;
  Backend memory = Backend::host;
};

struct Copy {
  Rows to;
  Rows from;
  uint64_t row_bytes = 0;
  uint64_t rows = 1;

  static Copy bytes(Pointer to, Backend to_memory, const uint8_t* from, Backend from_memory,
                    uint64_t size) {
    return {{to, size, to_memory}, {const_cast<Pointer>(from), size, from_memory}, size, 1};
  }
};

// What a new pool is for. Each backend sizes it by what unused room costs there.
struct PoolPlan {
  uint64_t slot_size = 0;
  uint64_t bytes_in_use = 0;  // In the stream's other pools.
  uint64_t most_bytes = 0;    // That the stream will put in all its pools.
  PoolType type = PoolType::automatic;
  bool prefers_read_only = false;  // Where the type is automatic.
};

// Host memory, or one CUDA context. Any thread may use it.
class Device : public std::enable_shared_from_this<Device> {
 public:
  virtual ~Device() = default;

  virtual Location location() const = 0;
  // What a row's stride should be a multiple of.
  virtual uint32_t row_alignment() const = 0;

  // Memory is taken slot by slot.
  virtual std::unique_ptr<ExportedPool> create_pool(const PoolPlan& plan) = 0;
  virtual std::unique_ptr<ImportedPool> import_pool(uint64_t pool_id, PoolShape shape,
                                                    const Fd& fd) = 0;

  // Memory of this process alone. It is freed once the work on it is complete.
  virtual std::shared_ptr<uint8_t> allocate(uint64_t size) = 0;

  // Returns when the copies are complete.
  virtual void copy(std::span<const Copy> copies) = 0;
  // Queues the copies behind the stream's other work.
  virtual void copy_on(GpuStream /*stream*/, std::span<const Copy> copies) { copy(copies); }
  // The same on a stream of the device's own. Returns their fence.
  virtual std::unique_ptr<Fence> start_copy(std::span<const Copy> copies) {
    return copy(copies), nullptr;
  }

  // Makes copies to or from these pages of host memory several times faster, while the result
  // lives. Null if that is not to be had, and they then work as before.
  enum class Access { read, write };
  virtual std::shared_ptr<void> pin(Pointer /*data*/, uint64_t /*size*/, Access /*access*/) {
    return nullptr;
  }

  // Null if the work is already complete. Never blocks.
  std::unique_ptr<Fence> fence(const Work& work) {
    return work.policy ? work.policy->fence(*this) : mark(work);
  }

  void finish(const Work& work) {
    if (const auto pending = fence(work))
      pending->wait();
  }

 private:
  // fence(), for work without a policy.
  virtual std::unique_ptr<Fence> mark(const Work& work) = 0;
};

}  // namespace cudaipc
