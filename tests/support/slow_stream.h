// SPDX-License-Identifier: LGPL-2.1-or-later
// An application's CUDA stream, with a kernel that only takes time.
#pragma once

#include "os/clock.h"
#include "support/machine.h"

namespace cudaipc::test {

// Keeps a CUcontext current while it lives.
class CurrentContext {
 public:
  explicit CurrentContext(void* context) { call_driver("cuCtxPushCurrent_v2", context); }
  CurrentContext(const CurrentContext&) = delete;
  ~CurrentContext() {
    void* popped = nullptr;
    call_driver("cuCtxPopCurrent_v2", &popped);
  }
};

class SlowStream {
 public:
  // Works on `borrowed`, or else on a new stream, which the elements know nothing of.
  explicit SlowStream(void* context, GpuStream borrowed = nullptr);
  SlowStream(const SlowStream&) = delete;
  ~SlowStream();

  // These queue their work.
  void delay(Duration length = 400ms);
  void fill(Pointer to, uint8_t value, size_t size) {
    call("cuMemsetD8Async", to, value, size, stream_);
  }
  void copy(Pointer to, Pointer from, size_t size) {
    call("cuMemcpyAsync", to, from, size, stream_);
  }

  void finish() { call("cuStreamSynchronize", stream_); }
  bool is_busy() const;

 private:
  template <class... Arguments>
  void call(const char* name, Arguments... arguments) {
    const CurrentContext current(context_);
    call_driver(name, arguments...);
  }

  void* context_;
  bool is_borrowed_;
  GpuStream stream_;
  void* module_ = nullptr;
  void* kernel_ = nullptr;
};

}  // namespace cudaipc::test
