// SPDX-License-Identifier: LGPL-2.1-or-later
// What a test runs on, from CUDAIPC_TEST_BACKEND, and what it has left there.
#pragma once

#include <dlfcn.h>
#include <gst/gst.h>

#include <chrono>
#include <functional>
#include <string>
#include <vector>

#include "common/ref.h"
#include "memory/device.h"

namespace cudaipc::test {

using gst::adopt;
using gst::Ref;
using gst::take_string;
using namespace std::chrono_literals;

// "host", "cuda", or "simulated" for the CUDA backend on the simulated driver.
std::string target();
bool on_gpu();
// Whether sinks make VMM pools unless they are told otherwise.
bool on_vmm();
// Whether frames are GstCudaMemory at both ends.
bool has_cuda_memory();
std::string environment(const char* name);

// Waits for a condition. False after `limit`.
bool eventually(const std::function<bool()>& condition,
                std::chrono::milliseconds limit = std::chrono::seconds(20));

// For the driver calls that the library has no use for. The arguments must have the exact types, or
// be void* for a handle.
template <class... Arguments>
#ifdef __clang__
[[clang::no_sanitize("function")]]
#endif
int try_driver(const char* name, Arguments... arguments) {
  const auto call =
      reinterpret_cast<int (*)(Arguments...)>(dlsym(dlopen("libcuda.so.1", RTLD_NOW), name));
  return call ? call(arguments...) : -1;
}

template <class... Arguments>
void call_driver(const char* name, Arguments... arguments) {
  if (const int result = try_driver(name, arguments...); result != 0)
    g_error("%s failed with %d", name, result);
}

// The application's side of a process: its CUDA context, if any. Making one also triggers what
// GStreamer and the driver open once and for all, so that later descriptors are ours to answer for.
class Machine {
 public:
  explicit Machine(bool use_gpu);
  Machine(const Machine&) = delete;
  ~Machine();

  static Machine& get();

  Device& device() const { return *device_; }
  GstObject* context() const { return context_.get(); }
  void* raw_context() const { return raw_context_; }
  void share_context_with(GstElement* pipeline) const;

  // Those opened since construction and not closed within a few seconds.
  std::vector<std::string> leaked_fds() const;

 private:
  Ref<GstObject> context_;
  void* raw_context_ = nullptr;
  std::shared_ptr<Device> device_;
  std::vector<std::string> fds_;
};

// On a GPU, all the memory in use there. Otherwise, that of the pools which this process has open.
uint64_t memory_in_use();

}  // namespace cudaipc::test
