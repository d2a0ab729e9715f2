// SPDX-License-Identifier: LGPL-2.1-or-later
// A libcuda.so.1 for machines without a GPU, so that the CUDA backend's code runs under the
// sanitizers, and on two GPUs. It follows the behaviour in docs/architecture.md, and aborts on
// misuse that the real driver would survive or punish later. It proves nothing about the real one.
//
// Device pointers cannot be dereferenced. Every kernel sleeps for as many nanoseconds as its first
// argument says. The two GPUs have peer access if CUDAIPC_SIMULATED has the word "peers", and are
// MIG instances if it has "mig". With "no-pools" they cannot make memory pools.
#pragma once

#include <cuda.h>

#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

struct CUstream_st : std::enable_shared_from_this<CUstream_st> {
  std::deque<std::function<void()>> queue;
  uint64_t queued = 0;
  uint64_t done = 0;
  unsigned flags = 0;
  CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;  // It captures nothing.
};

struct CUctx_st {
  int gpu = 0;
  std::vector<std::shared_ptr<CUstream_st>> streams{std::make_shared<CUstream_st>()};
  size_t stack_size = 1024;
};

namespace simulated {

// Guards everything.
std::mutex& mutex();
using Lock = std::unique_lock<std::mutex>;

[[noreturn]] void misuse(const char* what);
CUcontext current();
// Which of the two GPUs an ordinal is, under CUDA_VISIBLE_DEVICES.
int gpu_at(int ordinal);
bool is_visible(int gpu);
bool has_option(const char* word);
inline bool can_reach(int reader, int owner) {
  return reader == owner || has_option("peers");
}

// Where a device address in a VMM mapping really is, or null if it is in none.
uint8_t* locate_in_block(CUdeviceptr address, size_t size, int gpu, bool writes);

// Runs `step` under the mutex, behind the stream's other work. With `wait`, returns after that.
CUresult run_on(CUstream stream, std::function<void()> step, bool wait = false);

}  // namespace simulated
