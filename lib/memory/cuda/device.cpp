// SPDX-License-Identifier: LGPL-2.1-or-later
// The CUDA backend behind the Device interface.

#include <cstring>

#include "memory/cuda/context.h"
#include "memory/cuda/cuda.h"

namespace cudaipc::cuda {
namespace {

std::string product_name(CUdevice device) {
  std::array<char, 256> name{};
  check(driver().device_name(name.data(), name.size(), device), "cuDeviceGetName");
  return name.data();
}

// A MIG instance has a UUID of its own, and a name such as "NVIDIA H100 80GB HBM3 MIG 1g.10gb".
Location location_of(CUdevice device) {
  CUuuid raw{};
  check(driver().device_uuid(&raw, device), "cuDeviceGetUuid");
  Location location{.backend = Backend::cuda,
                    .is_mig = product_name(device).find(" MIG ") != std::string::npos};
  std::memcpy(location.gpu.data(), raw.bytes, location.gpu.size());
  return location;
}

CUmemorytype memory_type(const Rows& rows) {
  return rows.memory == Backend::cuda ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_HOST;
}

void queue_copy(const Copy& copy, CUstream stream) {
  if (copy.row_bytes == 0 || copy.rows == 0)
    return;
  // A two-dimensional copy limits the length of a row, and opaque frames are one long row.
  if (copy.rows == 1) {
    check(driver().copy(device_address(copy.to.data), device_address(copy.from.data),
                        copy.row_bytes, stream),
          "cuMemcpyAsync");
    return;
  }
  const CUDA_MEMCPY2D request{.srcMemoryType = memory_type(copy.from),
                              .srcHost = copy.from.data,
                              .srcDevice = device_address(copy.from.data),
                              .srcPitch = copy.from.stride,
                              .dstMemoryType = memory_type(copy.to),
                              .dstHost = copy.to.data,
                              .dstDevice = device_address(copy.to.data),
                              .dstPitch = copy.to.stride,
                              .WidthInBytes = copy.row_bytes,
                              .Height = copy.rows};
  check(driver().copy_2d(&request, stream), "cuMemcpy2DAsync");
}

class CudaDevice : public Device {
 public:
  explicit CudaDevice(SharedContext context)
      : context_(std::move(context)), location_(location_of(context_->device())) {
    // cuMemAllocPitch rounds rows up to this, and gstreamer-cuda copies assume the same pitch.
    check(driver().device_attribute(&row_alignment_, CU_DEVICE_ATTRIBUTE_TEXTURE_ALIGNMENT,
                                    context_->device()),
          "cuDeviceGetAttribute");
  }

  const SharedContext& context() const { return context_; }
  Location location() const override { return location_; }
  uint32_t row_alignment() const override { return static_cast<uint32_t>(row_alignment_); }

  std::unique_ptr<ExportedPool> create_pool(const PoolPlan& plan) override {
    // In a memory pool, unused room is only address space, while each pool takes memory in steps
    // of 32 MiB. So one has room for all, and a quarter more for the driver's own padding.
    const auto create = [&](bool is_vmm) {
      return is_vmm ? create_block(context_, plan)
                    : cuda::create_pool(context_, plan.most_bytes / 3 * 4);
    };
    if (plan.type != PoolType::automatic)
      return create(plan.type == PoolType::vmm);
    try {
      return create(plan.prefers_read_only);
    } catch (const Error& error) {
      if (error.code() != Errc::gpu)
        throw;
    }
    return create(!plan.prefers_read_only);
  }

  std::unique_ptr<ImportedPool> import_pool(uint64_t pool_id, PoolShape shape,
                                            const Fd& fd) override {
    return shape.type == PoolType::vmm ? import_block(context_, shape.size, fd)
                                       : cuda::import_pool(context_, pool_id, fd);
  }

  std::shared_ptr<uint8_t> allocate(uint64_t size) override {
    const Scope scope(context_->handle());
    CUdeviceptr address = 0;
    check(driver().allocate_private(&address, size), "cuMemAlloc");
    return {as_pointer(address), [context = context_](const uint8_t* data) {
              clean_up(context->handle(), [data] { driver().free(device_address(data)); });
            }};
  }

  void copy(std::span<const Copy> copies) override {
    const Scope scope(context_->handle());
    queue_all(context_->stream(), copies, {});
    check(driver().stream_synchronize(context_->stream()), "cuStreamSynchronize");
  }

  std::unique_ptr<Fence> start_copy(std::span<const Copy> copies) override {
    const Scope scope(context_->handle());
    CUstream stream = context_->background_stream();
    return queue_all(stream, copies, Work::on(stream));
  }

  std::shared_ptr<void> pin(Pointer data, uint64_t size, Access access) override {
    const Scope scope(context_->handle());
    const unsigned flags =
        CU_MEMHOSTREGISTER_PORTABLE | (access == Access::read ? CU_MEMHOSTREGISTER_READ_ONLY : 0);
    if (driver().host_register(data, size, flags) != CUDA_SUCCESS)
      return nullptr;
    return {data, [context = context_](void* pinned) {
              clean_up(context->handle(), [pinned] { driver().host_unregister(pinned); });
            }};
  }

  void copy_on(GpuStream stream, std::span<const Copy> copies) override {
    const Scope scope(context_->handle());
    for (const Copy& copy : copies)
      queue_copy(copy, static_cast<CUstream>(stream));
  }

 private:
  // Returns the fence of `work`. After an error the caller frees the memory, so no copy may be left
  // running.
  std::unique_ptr<Fence> queue_all(CUstream stream, std::span<const Copy> copies,
                                   const Work& work) try {
    copy_on(stream, copies);
    return mark(work);
  } catch (...) {
    driver().stream_synchronize(stream);
    throw;
  }

  std::unique_ptr<Fence> mark(const Work& work) override { return make_fence(context_, work); }

  SharedContext context_;
  Location location_;
  int row_alignment_ = 0;
};

CUdevice device_at(int ordinal) {
  CUdevice device = 0;
  check(driver().device_get(&device, ordinal), "cuDeviceGet");
  return device;
}

}  // namespace

const SharedContext& context_of(const Device& device) {
  return static_cast<const CudaDevice&>(device).context();
}

std::vector<Gpu> gpus() {
  int count = 0;
  check(driver().device_count(&count), "cuDeviceGetCount");
  if (count == 0)
    throw Error(Errc::no_gpu, "no usable GPU: the NVIDIA driver lists none");

  std::vector<Gpu> found;
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    const CUdevice device = device_at(ordinal);
    found.push_back({ordinal, location_of(device), product_name(device)});
  }
  return found;
}

bool can_read(const Gpu& reader, const Gpu& owner) {
  int can = 0;
  check(driver().can_access_peer(&can, device_at(reader.ordinal), device_at(owner.ordinal)),
        "cuDeviceCanAccessPeer");
  return can != 0;
}

void give_up_stack_reserve(void* context) {
  const Scope scope(static_cast<CUcontext>(context));
  check(driver().context_set_limit(CU_LIMIT_STACK_SIZE, 0), "cuCtxSetLimit");
}

void check_for_stray_write() {
  if (!has_mapped_read_only || !current_context())
    return;
  const Scope scope(static_cast<CUcontext>(current_context()));
  // A query of a stream that is capturing a graph would spoil that.
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  CUresult result = driver().stream_is_capturing(CU_STREAM_PER_THREAD, &status);
  if (result == CUDA_SUCCESS && status == CU_STREAM_CAPTURE_STATUS_NONE)
    result = driver().stream_query(CU_STREAM_PER_THREAD);
  if (result == CUDA_ERROR_ILLEGAL_ADDRESS)
    check(result, "GPU work");
}

int driver_version() {
  int version = 0;
  check(driver().version(&version), "cuDriverGetVersion");
  return version;
}

[[gnu::hot]] bool can_mark_contexts() {
  return driver().context_record_event != nullptr;
}

void* current_context() {
  CUcontext context = nullptr;
  check(driver().context_current(&context), "cuCtxGetCurrent");
  return context;
}

std::shared_ptr<Device> device_in(void* context, std::shared_ptr<void> owner) {
  return std::make_shared<CudaDevice>(
      std::make_shared<Context>(static_cast<CUcontext>(context), std::move(owner)));
}

std::shared_ptr<Device> primary_device(const Gpu& gpu) {
  const CUdevice device = device_at(gpu.ordinal);
  CUcontext context = nullptr;
  check(driver().primary_retain(&context, device), "cuDevicePrimaryCtxRetain");
  return device_in(context, {context, [device](void*) { driver().primary_release(device); }});
}

}  // namespace cudaipc::cuda
