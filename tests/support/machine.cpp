// SPDX-License-Identifier: LGPL-2.1-or-later
#include "support/machine.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <set>
#include <sstream>
#include <thread>

#include "memory/cuda/cuda.h"
#include "memory/host/host.h"

#ifdef HAVE_GSTCUDA
#include <gst/cuda/gstcuda.h>
#endif

namespace cudaipc::test {
namespace {

Machine* instance = nullptr;

std::vector<std::string> open_fds() {
  std::vector<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    std::error_code gone;
    const std::string name = std::filesystem::read_symlink(entry, gone);
    if (!gone && !name.starts_with("/proc/"))
      names.push_back(name);
  }
  std::ranges::sort(names);
  return names;
}

void warm_up(Device& device) {
  const Ref<GstElement> pipeline(GST_ELEMENT(
      gst_object_ref_sink(gst_parse_launch("fakesrc num-buffers=1 ! fakesink", nullptr))));
  gst_element_set_state(pipeline.get(), GST_STATE_PLAYING);
  gst_element_get_state(pipeline.get(), nullptr, nullptr, GST_CLOCK_TIME_NONE);
  gst_element_set_state(pipeline.get(), GST_STATE_NULL);
  static_cast<void>(gst_system_clock_obtain());
  adopt(gst_device_provider_factory_get_by_name("cudapooldeviceprovider"));

  for (const PoolType type : {PoolType::automatic, PoolType::vmm}) {
    const auto pool =
        device.create_pool({.slot_size = 4096, .most_bytes = 48U << 20U, .type = type});
    const auto slot = pool->allocate(4096);
    device.import_pool(1, pool->shape(), Fd(dup(pool->fd()->get())))
        ->import(1, 4096, slot.export_data);
  }
  device.finish(Work::in_context());
}

}  // namespace

std::string environment(const char* name) {
  const char* value = g_getenv(name);
  return value ? value : "";
}

bool on_vmm() {
  return on_gpu() && environment("CUDAIPC_POOL_TYPE") == "vmm";
}

std::string target() {
  const std::string chosen = environment("CUDAIPC_TEST_BACKEND");
  return chosen.empty() ? "host" : chosen;
}

bool on_gpu() {
  return target() != "host";
}

bool has_cuda_memory() {
#ifdef HAVE_GSTCUDA
  return on_gpu();
#else
  return false;
#endif
}

bool eventually(const std::function<bool()>& condition, std::chrono::milliseconds limit) {
  const auto deadline = std::chrono::steady_clock::now() + limit;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline)
      return false;
    std::this_thread::sleep_for(500us);
  }
  return true;
}

Machine::Machine(bool use_gpu) : device_(host_device()) {
  instance = this;
  if (use_gpu) {
    const cuda::Gpu gpu = cuda::choose_gpu({});
#ifdef HAVE_GSTCUDA
    gst_cuda_load_library();
    gst_cuda_memory_init_once();
    GstCudaContext* context = gst_cuda_context_new(gpu.ordinal);
    context_.reset(GST_OBJECT(context));
    raw_context_ = gst_cuda_context_get_handle(context);
#else
    call_driver("cuDevicePrimaryCtxRetain", &raw_context_, gpu.ordinal);
#endif
    device_ = cuda::device_in(raw_context_);
  }
  warm_up(*device_);
  fds_ = open_fds();
}

Machine::~Machine() {
  instance = nullptr;
}

Machine& Machine::get() {
  return *instance;
}

void Machine::share_context_with([[maybe_unused]] GstElement* pipeline) const {
#ifdef HAVE_GSTCUDA
  if (context_) {
    gst_element_set_context(
        pipeline, adopt(gst_context_new_cuda_context(GST_CUDA_CONTEXT(context_.get()))).get());
  }
#endif
}

std::vector<std::string> Machine::leaked_fds() const {
  std::vector<std::string> leaked;
  eventually(
      [&] {
        leaked.clear();
        std::ranges::set_difference(open_fds(), fds_, std::back_inserter(leaked));
        return leaked.empty();
      },
      5s);
  return leaked;
}

uint64_t memory_in_use() {
  if (target() == "cuda") {
    size_t free = 0;
    size_t total = 0;
    call_driver("cuCtxPushCurrent_v2", Machine::get().raw_context());
    call_driver("cuMemGetInfo_v2", &free, &total);
    call_driver("cuCtxPopCurrent_v2", nullptr);
    return total - free;
  }

  // Every pool that is mapped counts as one step of a GPU's.
  std::ifstream maps("/proc/self/maps");
  std::set<std::string> inodes;
  for (std::string line; std::getline(maps, line);) {
    std::string field;
    std::istringstream(line) >> field >> field >> field >> field >> field;
    if (line.find("memfd:cudaipc") != std::string::npos)
      inodes.insert(field);
  }
  return inodes.size() * (uint64_t{32} << 20U);
}

}  // namespace cudaipc::test
