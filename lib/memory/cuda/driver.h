// SPDX-License-Identifier: LGPL-2.1-or-later
// The driver's entry points. libcuda.so.1 is opened at run time, so one binary loads everywhere.
#pragma once

#include <cuda.h>
#include <cudaTypedefs.h>

#include <atomic>
#include <functional>

#include "os/origin.h"

namespace cudaipc::cuda {

// Member, entry point, and the CUDA version whose signature we call.
#define CUDAIPC_DRIVER_CALLS(X)                                      \
  X(init, cuInit, 2000)                                              \
  X(version, cuDriverGetVersion, 2020)                               \
  X(error_name, cuGetErrorName, 6000)                                \
  X(device_count, cuDeviceGetCount, 2000)                            \
  X(device_get, cuDeviceGet, 2000)                                   \
  X(device_name, cuDeviceGetName, 2000)                              \
  X(device_uuid, cuDeviceGetUuid, 11040)                             \
  X(device_attribute, cuDeviceGetAttribute, 2000)                    \
  X(can_access_peer, cuDeviceCanAccessPeer, 4000)                    \
  X(context_set_limit, cuCtxSetLimit, 3010)                          \
  X(primary_retain, cuDevicePrimaryCtxRetain, 7000)                  \
  X(primary_release, cuDevicePrimaryCtxRelease, 11000)               \
  X(context_push, cuCtxPushCurrent, 4000)                            \
  X(context_pop, cuCtxPopCurrent, 4000)                              \
  X(context_current, cuCtxGetCurrent, 4000)                          \
  X(context_device, cuCtxGetDevice, 2000)                            \
  X(context_synchronize, cuCtxSynchronize, 2000)                     \
  X(exchange_capture_mode, cuThreadExchangeStreamCaptureMode, 10010) \
  X(stream_create, cuStreamCreate, 2000)                             \
  X(stream_destroy, cuStreamDestroy, 4000)                           \
  X(stream_flags, cuStreamGetFlags, 5050)                            \
  X(stream_query, cuStreamQuery, 2000)                               \
  X(stream_synchronize, cuStreamSynchronize, 2000)                   \
  X(stream_is_capturing, cuStreamIsCapturing, 10000)                 \
  X(stream_wait_event, cuStreamWaitEvent, 3020)                      \
  X(module_load, cuModuleLoadData, 2000)                             \
  X(module_unload, cuModuleUnload, 2000)                             \
  X(module_function, cuModuleGetFunction, 2000)                      \
  X(launch, cuLaunchKernel, 4000)                                    \
  X(event_create, cuEventCreate, 2000)                               \
  X(event_destroy, cuEventDestroy, 4000)                             \
  X(event_record, cuEventRecord, 2000)                               \
  X(event_query, cuEventQuery, 2000)                                 \
  X(event_synchronize, cuEventSynchronize, 2000)                     \
  X(pool_create, cuMemPoolCreate, 11020)                             \
  X(pool_destroy, cuMemPoolDestroy, 11020)                           \
  X(pool_set_access, cuMemPoolSetAccess, 11020)                      \
  X(pool_export, cuMemPoolExportToShareableHandle, 11020)            \
  X(pool_import, cuMemPoolImportFromShareableHandle, 11020)          \
  X(pointer_export, cuMemPoolExportPointer, 11020)                   \
  X(pointer_import, cuMemPoolImportPointer, 11020)                   \
  X(allocate, cuMemAllocFromPoolAsync, 11020)                        \
  X(block_granularity, cuMemGetAllocationGranularity, 10020)         \
  X(block_create, cuMemCreate, 10020)                                \
  X(block_release, cuMemRelease, 10020)                              \
  X(block_export, cuMemExportToShareableHandle, 10020)               \
  X(block_import, cuMemImportFromShareableHandle, 10020)             \
  X(address_reserve, cuMemAddressReserve, 10020)                     \
  X(address_free, cuMemAddressFree, 10020)                           \
  X(map, cuMemMap, 10020)                                            \
  X(unmap, cuMemUnmap, 10020)                                        \
  X(set_access, cuMemSetAccess, 10020)                               \
  X(host_register, cuMemHostRegister, 6050)                          \
  X(host_unregister, cuMemHostUnregister, 4000)                      \
  X(allocate_private, cuMemAlloc, 3020)                              \
  X(free, cuMemFree, 3020)                                           \
  X(address_range, cuMemGetAddressRange, 3020)                       \
  X(copy_2d, cuMemcpy2DAsync, 3020)                                  \
  X(copy, cuMemcpyAsync, 4000)

struct Driver {
#define CUDAIPC_MEMBER(member, name, version) PFN_##name##_v##version member = nullptr;
  CUDAIPC_DRIVER_CALLS(CUDAIPC_MEMBER)
#undef CUDAIPC_MEMBER
  // cuCtxRecordEvent. Null before CUDA 12.5, whose headers have no type for it either.
  CUresult (*context_record_event)(CUcontext, CUevent) = nullptr;
};

// The process's table, initialised. Throws Errc::no_gpu if there is no driver or no GPU. Tests
// replace entries to make calls fail.
Driver& driver();

// Once it is set, check() names that as the likely cause of a fault.
inline std::atomic<bool> has_mapped_read_only{false};

// Throws with the call and CUDA's name for the failure, and `advice` if given.
void check(CUresult result, const char* call, const char* advice = nullptr,
           Origin origin = Origin::here());

// Makes a context current. Also relaxes this thread's capture mode, since otherwise our calls would
// invalidate a CUDA graph capture that the application has open on another stream.
class Scope {
 public:
  explicit Scope(CUcontext context);
  Scope(const Scope&) = delete;
  ~Scope();

 private:
  CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

// Runs a destructor's driver calls, in `context` unless that is null. A link can outlive main(), so
// this does nothing once the process is exiting, and holds up an exit that starts meanwhile.
void clean_up(CUcontext context, const std::function<void()>& calls) noexcept;

}  // namespace cudaipc::cuda
