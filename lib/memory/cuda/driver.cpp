// SPDX-License-Identifier: LGPL-2.1-or-later
#include "memory/cuda/driver.h"

#include <dlfcn.h>

#include <atomic>
#include <cstdlib>
#include <mutex>
#include <thread>

#include "memory/cuda/cuda.h"
#include "os/clock.h"
#include "os/fd.h"

namespace cudaipc::cuda {
namespace {

using namespace std::chrono_literals;

std::atomic<bool> exiting{false};
std::atomic<int> cleanups_running{0};

void stop_cleanups() {
  exiting = true;
  const Time deadline = Clock::now() + 2s;
  while (cleanups_running > 0 && Clock::now() < deadline)
    std::this_thread::sleep_for(1ms);
}

std::string name_of(const Driver& calls, CUresult result) {
  const char* name = nullptr;
  calls.error_name(result, &name);
  return name ? name : cat("CUDA error ", static_cast<int>(result));
}

// Once cuInit has been called, this is how every call fails in a forked child.
void refuse_fork(CUresult result, Origin origin = Origin::here()) {
  if (result == CUDA_ERROR_NOT_INITIALIZED) {
    throw ForkedError({Errc::no_gpu, origin},
                      "CUDA_ERROR_NOT_INITIALIZED: CUDA does not work in the fork of a process "
                      "that had already used it; start this process with exec, or in Python with "
                      "multiprocessing's 'spawn' method");
  }
}

Driver load() {
  void* library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (!library)  // NOLINTNEXTLINE(concurrency-mt-unsafe): glibc keeps this message per thread.
    throw Error(Errc::no_gpu, "no NVIDIA driver: ", dlerror());

  const auto find =
      reinterpret_cast<PFN_cuGetProcAddress_v11030>(dlsym(library, "cuGetProcAddress"));
  const auto resolve = [find]<class Call>(Call& call, const char* name, int version) {
    void* address = nullptr;
    if (find && find(name, &address, version, CU_GET_PROC_ADDRESS_LEGACY_STREAM) == CUDA_SUCCESS)
      call = reinterpret_cast<Call>(address);
    return call != nullptr;
  };

  Driver calls;
#define CUDAIPC_RESOLVE(member, name, version) \
  if (!resolve(calls.member, #name, version))  \
    throw Error(Errc::no_gpu, "the NVIDIA driver lacks " #name "; install driver 470 or newer");
  CUDAIPC_DRIVER_CALLS(CUDAIPC_RESOLVE)
#undef CUDAIPC_RESOLVE
  resolve(calls.context_record_event, "cuCtxRecordEvent", 12050);

  const CUresult result = calls.init(0);
  refuse_fork(result);
  if (result != CUDA_SUCCESS)
    throw Error(Errc::no_gpu, "no usable GPU: cuInit failed with ", name_of(calls, result));
  // Registered after cuInit, so it runs before the driver's own exit handlers.
  if (std::atexit(stop_cleanups) != 0)
    throw Error(Errc::system, "cannot register an exit handler");
  return calls;
}

}  // namespace

// No static's initialiser may load it: if one throws, ThreadSanitizer never wakes its waiters.
[[gnu::hot]] Driver& driver() {
  static std::atomic<Driver*> loaded;
  static std::mutex mutex;
  if (!loaded) {
    const std::lock_guard lock(mutex);
    if (!loaded)
      loaded = new Driver(load());
  }
  return *loaded;
}

void check(CUresult result, const char* call, const char* advice, Origin origin) {
  if (result == CUDA_SUCCESS)
    return;
  refuse_fork(result, origin);
  const std::string failure = cat(call, " failed with ", name_of(driver(), result));
  if (result == CUDA_ERROR_OUT_OF_MEMORY) {
    throw Error({Errc::no_memory, origin}, "out of GPU memory: ", failure,
                "; free some, or use smaller windows or fewer streams");
  }
  if (result == CUDA_ERROR_ILLEGAL_ADDRESS && has_mapped_read_only) {
    throw Error({Errc::gpu, origin}, failure, "; a kernel of this process may have written to a ",
                "received frame, which is mapped read-only; restart the process, and ",
                "write only to a copy");
  }
  // The driver opens a few for its own use, and says only CUDA_ERROR_UNKNOWN if it cannot.
  if (!can_open_descriptors(8))
    throw Error({Errc::system, origin}, failure, ": ", describe_errno(EMFILE));
  throw Error({Errc::gpu, origin}, failure, advice ? "; " : "", advice ? advice : "");
}

[[gnu::hot]] Scope::Scope(CUcontext context) {
  check(driver().context_push(context), "cuCtxPushCurrent");
  driver().exchange_capture_mode(&mode_);
}

[[gnu::hot]] Scope::~Scope() {
  CUcontext popped = nullptr;
  driver().exchange_capture_mode(&mode_);
  driver().context_pop(&popped);
}

void clean_up(CUcontext context, const std::function<void()>& calls) noexcept {
  ++cleanups_running;
  try {
    if (!exiting && context) {
      const Scope scope(context);
      calls();
    } else if (!exiting) {
      calls();
    }
  } catch (const std::exception&) {
    // The context is gone, and the driver has taken what was in it.
  }
  --cleanups_running;
}

}  // namespace cudaipc::cuda
