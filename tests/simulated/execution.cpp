// SPDX-License-Identifier: LGPL-2.1-or-later
// Devices, contexts, streams and events.

#include <dlfcn.h>
#include <pthread.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstring>
#include <string>
#include <thread>
#include <utility>

#include "state.h"

struct CUevent_st {
  std::vector<std::pair<std::shared_ptr<CUstream_st>, uint64_t>> marks;

  bool is_complete() const {
    return std::ranges::all_of(marks, [](const auto& m) { return m.first->done >= m.second; });
  }
};

namespace simulated {
namespace {

thread_local std::array<CUcontext, 16> stack;
thread_local size_t depth = 0;
bool is_forked = false;  // After cuInit.

std::condition_variable& progress() {
  static auto& condition = *new std::condition_variable;
  return condition;
}

std::string visible() {
  const char* chosen = std::getenv("CUDA_VISIBLE_DEVICES");  // NOLINT(concurrency-mt-unsafe)
  std::string gpus = chosen ? chosen : "0,1";
  std::erase_if(gpus, [](char c) { return c != '0' && c != '1'; });
  return gpus;
}

std::shared_ptr<CUstream_st> resolve(CUstream stream) {
  const bool is_default = !stream || stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD;
  return is_default ? current()->streams.front() : stream->shared_from_this();
}

CUevent_st mark(const std::vector<std::shared_ptr<CUstream_st>>& streams) {
  CUevent_st event;
  for (const auto& stream : streams)
    event.marks.emplace_back(stream, stream->queued);
  return event;
}

CUresult wait(Lock& lock, const CUevent_st& event) {
  progress().wait(lock, [&] { return event.is_complete(); });
  return CUDA_SUCCESS;
}

bool spoils_capture(CUcontext context) {
  for (const auto& stream : context->streams) {
    if (stream->capture != CU_STREAM_CAPTURE_STATUS_NONE) {
      stream->capture = CU_STREAM_CAPTURE_STATUS_INVALIDATED;
      return true;
    }
  }
  return false;
}

void drain(const std::shared_ptr<CUstream_st>& stream) {
  const Lock lock(mutex());
  for (; !stream->queue.empty(); stream->queue.pop_front()) {
    stream->queue.front()();
    ++stream->done;
    progress().notify_all();
  }
}

// With the mutex, which the step may give up for a while.
void queue_on(const std::shared_ptr<CUstream_st>& stream, std::function<void()> step) {
  stream->queue.push_back(std::move(step));
  ++stream->queued;
  if (stream->queue.size() == 1)
    std::thread(drain, stream).detach();
}

}  // namespace

std::mutex& mutex() {
  static std::mutex instance;
  return instance;
}

void misuse(const char* what) {
  static_cast<void>(std::fprintf(stderr, "simulated driver: %s\n", what));
  std::abort();
}

CUcontext current() {
  if (depth == 0)
    misuse("a call without a current context");
  return stack.at(depth - 1);
}

int gpu_at(int ordinal) {
  return visible().at(ordinal) - '0';
}

bool is_visible(int gpu) {
  return visible().find(static_cast<char>('0' + gpu)) != std::string::npos;
}

bool has_option(const char* word) {
  const char* options = std::getenv("CUDAIPC_SIMULATED");  // NOLINT(concurrency-mt-unsafe)
  return options && std::strstr(options, word);
}

CUresult run_on(CUstream stream, std::function<void()> step, bool wait_for_it) {
  Lock lock(mutex());
  const auto target = resolve(stream);
  if (target->queue.empty()) {
    step();
    return CUDA_SUCCESS;
  }
  target->queue.push_back(std::move(step));
  ++target->queued;
  return wait_for_it ? wait(lock, mark({target})) : CUDA_SUCCESS;
}

}  // namespace simulated

using namespace simulated;

// NOLINTBEGIN(readability-named-parameter,readability-inconsistent-declaration-parameter-name)
extern "C" {

#undef cuGetProcAddress
CUresult cuGetProcAddress(const char* name, void** address, int, cuuint64_t) {
  Dl_info self;
  dladdr(reinterpret_cast<void*>(&cuInit), &self);
  void* library = dlopen(self.dli_fname, RTLD_NOW | RTLD_NOLOAD);
  *address = dlsym(library, (std::string(name) + "_v2").c_str());
  if (!*address)
    *address = dlsym(library, name);
  return *address ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

CUresult cuInit(unsigned) {
  [[maybe_unused]] static const int watching =
      pthread_atfork(nullptr, nullptr, [] { is_forked = true; });
  if (is_forked)
    return CUDA_ERROR_NOT_INITIALIZED;
  return visible().empty() ? CUDA_ERROR_NO_DEVICE : CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int* version) {
  *version = 13000;
  return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult error, const char** name) {
#define NAME(code) error == (code) ? #code:
  *name = NAME(CUDA_ERROR_OUT_OF_MEMORY) NAME(CUDA_ERROR_NOT_SUPPORTED) NAME(CUDA_ERROR_NO_DEVICE)
      NAME(CUDA_ERROR_INVALID_VALUE) NAME(CUDA_ERROR_OPERATING_SYSTEM)
          NAME(CUDA_ERROR_LAUNCH_FAILED) NAME(CUDA_ERROR_INVALID_DEVICE)
              NAME(CUDA_ERROR_ILLEGAL_ADDRESS) "CUDA_ERROR_UNKNOWN";
  return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult error, const char** text) {
  return cuGetErrorName(error, text);
}

CUresult cuDeviceGetCount(int* count) {
  *count = static_cast<int>(visible().size());
  return is_forked ? CUDA_ERROR_NOT_INITIALIZED : CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  *device = ordinal;
  return ordinal < static_cast<int>(visible().size()) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetName(char* name, int size, CUdevice) {
  static_cast<void>(
      std::snprintf(name, size, "Simulated GPU%s", has_option("mig") ? " MIG 1g.10gb" : ""));
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid_v2(CUuuid* uuid, CUdevice device) {
  std::memset(uuid->bytes, 0xa0 + gpu_at(device), sizeof uuid->bytes);
  return CUDA_SUCCESS;
}

// cuda.h gives the name to the one above, and gstreamer-cuda asks for both from 1.28.2 on.
#undef cuDeviceGetUuid
CUresult cuDeviceGetUuid(CUuuid* uuid, CUdevice device) {
  return cuDeviceGetUuid_v2(uuid, device);
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice) {
  *value = attribute == CU_DEVICE_ATTRIBUTE_TEXTURE_ALIGNMENT ? 512 : 0;
  return CUDA_SUCCESS;
}

CUresult cuDeviceCanAccessPeer(int* can, CUdevice reader, CUdevice owner) {
  *can = reader != owner && has_option("peers");
  return CUDA_SUCCESS;
}

CUresult cuCtxSetLimit(CUlimit limit, size_t value) {
  const Lock lock(mutex());
  current()->stack_size = value;
  return limit == CU_LIMIT_STACK_SIZE ? CUDA_SUCCESS : CUDA_ERROR_UNSUPPORTED_LIMIT;
}

CUresult cuCtxGetLimit(size_t* value, CUlimit limit) {
  const Lock lock(mutex());
  *value = current()->stack_size;
  return limit == CU_LIMIT_STACK_SIZE ? CUDA_SUCCESS : CUDA_ERROR_UNSUPPORTED_LIMIT;
}

CUresult cuCtxPushCurrent_v2(CUcontext context) {
  stack.at(depth++) = context;
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent_v2(CUcontext* context) {
  if (context)
    *context = current();
  --depth;
  return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  *context = depth > 0 ? current() : nullptr;
  return CUDA_SUCCESS;
}

CUresult cuCtxCreate_v2(CUcontext* context, unsigned, CUdevice device) {
  *context = new CUctx_st{device};
  return cuCtxPushCurrent_v2(*context);
}

CUresult cuCtxDestroy_v2(CUcontext context) {
  const Lock lock(mutex());
  delete context;
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  static auto& primaries = *new std::array<CUctx_st, 2>{{{0}, {1}}};
  *context = &primaries.at(device);
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice) {
  return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice* device) {
  *device = current()->gpu;
  return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize() {
  Lock lock(mutex());
  return spoils_capture(current()) ? CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED
                                   : wait(lock, mark(current()->streams));
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode*) {
  return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  const Lock lock(mutex());
  *stream = current()->streams.emplace_back(std::make_shared<CUstream_st>()).get();
  (*stream)->flags = flags;
  return CUDA_SUCCESS;
}

CUresult cuStreamGetFlags(CUstream stream, unsigned* flags) {
  const Lock lock(mutex());
  *flags = resolve(stream)->flags;
  return CUDA_SUCCESS;
}

CUresult cuStreamDestroy_v2(CUstream stream) {
  Lock lock(mutex());
  wait(lock, mark({resolve(stream)}));
  std::erase(current()->streams, resolve(stream));
  return CUDA_SUCCESS;
}

CUresult cuStreamQuery(CUstream stream) {
  const Lock lock(mutex());
  return resolve(stream)->queue.empty() ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult cuStreamSynchronize(CUstream stream) {
  Lock lock(mutex());
  return wait(lock, mark({resolve(stream)}));
}

CUresult cuStreamBeginCapture_v2(CUstream stream, CUstreamCaptureMode) {
  const Lock lock(mutex());
  resolve(stream)->capture = CU_STREAM_CAPTURE_STATUS_ACTIVE;
  return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  const Lock lock(mutex());
  *graph = nullptr;
  const auto status = std::exchange(resolve(stream)->capture, CU_STREAM_CAPTURE_STATUS_NONE);
  return status == CU_STREAM_CAPTURE_STATUS_ACTIVE ? CUDA_SUCCESS
                                                   : CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  const Lock lock(mutex());
  *status = resolve(stream)->capture;
  return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent* event, unsigned) {
  *event = new CUevent_st;
  return CUDA_SUCCESS;
}

CUresult cuEventDestroy_v2(CUevent event) {
  const Lock lock(mutex());
  delete event;
  return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  const Lock lock(mutex());
  const auto own = resolve(stream);
  *event = mark({own, (own->flags & CU_STREAM_NON_BLOCKING) ? own : resolve(nullptr)});
  return CUDA_SUCCESS;
}

CUresult cuCtxRecordEvent(CUcontext context, CUevent event) {
  const Lock lock(mutex());
  if (spoils_capture(context))
    return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  *event = mark(context->streams);
  return CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent event) {
  const Lock lock(mutex());
  return event->is_complete() ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult cuEventSynchronize(CUevent event) {
  Lock lock(mutex());
  return wait(lock, CUevent_st(*event));
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned) {
  const Lock lock(mutex());
  queue_on(resolve(stream), [awaited = *event] {
    Lock held(mutex(), std::adopt_lock);
    wait(held, awaited);
    held.release();
  });
  return CUDA_SUCCESS;
}

CUresult cuModuleLoadData(CUmodule* module, const void*) {
  *module = nullptr;
  return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule) {
  return CUDA_SUCCESS;
}

// The overlay's kernel does nothing here. Any other sleeps for as long as its argument says.
CUresult cuModuleGetFunction(CUfunction* function, CUmodule, const char* name) {
  static char idle;
  *function =
      std::string_view(name) == "paint_planes" ? reinterpret_cast<CUfunction>(&idle) : nullptr;
  return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction is_idle, unsigned, unsigned, unsigned, unsigned, unsigned,
                        unsigned, unsigned, CUstream stream, void** arguments, void**) {
  const Lock lock(mutex());
  const std::chrono::nanoseconds length(is_idle ? 0 : *static_cast<uint64_t*>(arguments[0]));
  queue_on(resolve(stream), [length] {
    mutex().unlock();
    std::this_thread::sleep_for(length);
    mutex().lock();
  });
  return CUDA_SUCCESS;
}

}  // extern "C"
// NOLINTEND(readability-named-parameter,readability-inconsistent-declaration-parameter-name)
