// SPDX-License-Identifier: LGPL-2.1-or-later
#include "support/slow_stream.h"

namespace cudaipc::test {
namespace {

// Spins for as many nanoseconds as its argument says.
constexpr const char* delay_kernel = R"(
.version 7.0
.target sm_50
.address_size 64
.visible .entry delay(.param .u64 length) {
  .reg .u64 %end, %now;
  .reg .pred %early;
  ld.param.u64 %end, [length];
  mov.u64 %now, %globaltimer;
  add.u64 %end, %end, %now;
again:
  mov.u64 %now, %globaltimer;
  setp.lt.u64 %early, %now, %end;
  @%early bra again;
  ret;
})";

// CU_STREAM_NON_BLOCKING. This file is also built without CUDA's headers.
constexpr unsigned non_blocking = 1;

}  // namespace

SlowStream::SlowStream(void* context, GpuStream borrowed)
    : context_(context), is_borrowed_(borrowed != nullptr), stream_(borrowed) {
  if (!is_borrowed_)
    call("cuStreamCreate", &stream_, non_blocking);
  call("cuModuleLoadData", &module_, delay_kernel);
  call("cuModuleGetFunction", &kernel_, module_, "delay");
}

SlowStream::~SlowStream() {
  finish();
  if (!is_borrowed_)
    call("cuStreamDestroy_v2", stream_);
  call("cuModuleUnload", module_);
}

void SlowStream::delay(Duration length) {
  uint64_t nanoseconds = length.count();
  void* arguments = &nanoseconds;
  call("cuLaunchKernel", kernel_, 1U, 1U, 1U, 1U, 1U, 1U, 0U, stream_, &arguments, nullptr);
}

bool SlowStream::is_busy() const {
  const CurrentContext current(context_);
  return try_driver("cuStreamQuery", stream_) != 0;
}

}  // namespace cudaipc::test
