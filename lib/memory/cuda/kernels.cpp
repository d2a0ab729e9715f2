// SPDX-License-Identifier: LGPL-2.1-or-later
#include "memory/cuda/kernels.h"

#include "memory/cuda/context.h"

namespace cudaipc::cuda {
namespace {

class CudaModule final : public Module {
 public:
  explicit CudaModule(SharedContext context) : context_(std::move(context)) {}
  CudaModule(const CudaModule&) = delete;
  ~CudaModule() override {
    if (module_)
      clean_up(context_->handle(), [this] { driver().module_unload(module_); });
  }

  void load(const char* ptx, std::span<const char* const> names) {
    const Scope scope(context_->handle());
    check(driver().module_load(&module_, ptx), "cuModuleLoadData",
          "the driver's PTX compiler, libnvidia-ptxjitcompiler, may be missing from the container");
    for (const char* name : names)
      check(driver().module_function(&kernels_.emplace_back(), module_, name),
            "cuModuleGetFunction");
  }

  void launch(size_t kernel, GpuStream stream, Extent grid, Extent block,
              const void* argument) override {
    const Scope scope(context_->handle());
    std::array arguments{const_cast<void*>(argument)};
    check(driver().launch(kernels_.at(kernel), grid[0], grid[1], grid[2], block[0], block[1],
                          block[2], 0, static_cast<CUstream>(stream), arguments.data(), nullptr),
          "cuLaunchKernel");
  }

 private:
  SharedContext context_;
  CUmodule module_ = nullptr;
  std::vector<CUfunction> kernels_;
};

}  // namespace

std::unique_ptr<Module> load_module(const Device& device, const char* ptx,
                                    std::span<const char* const> kernel_names) {
  auto module = std::make_unique<CudaModule>(context_of(device));
  module->load(ptx, kernel_names);
  return module;
}

const void* context_handle_of(const Device& device) {
  return context_of(device)->handle();
}

void order_streams(const Device& device, GpuStream earlier, GpuStream later) {
  Context& context = *context_of(device);
  const Scope scope(context.handle());
  CUevent event = context.take_event();
  CUresult result = driver().event_record(event, static_cast<CUstream>(earlier));
  if (result == CUDA_SUCCESS)
    result = driver().stream_wait_event(static_cast<CUstream>(later), event, 0);
  context.recycle(event);
  check(result, "cuStreamWaitEvent");
}

}  // namespace cudaipc::cuda
