// SPDX-License-Identifier: LGPL-2.1-or-later
// Fences are waited for on the host. IPC events do not cross containers, and this way no GPU stream
// ever waits for a dead peer.

#include <chrono>
#include <thread>
#include <utility>

#include "memory/cuda/context.h"
#include "memory/cuda/cuda.h"

namespace cudaipc::cuda {
namespace {

constexpr const char* work_failed = "GPU work in this process has failed; restart it";

std::atomic<uint64_t> collisions{0};

// A call that covers a whole context fails, and spoils the capture, while any of its streams
// captures a graph.
bool has_covered_context(CUresult result, const char* call) {
  if (result == CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED) {
    ++collisions;
    return false;
  }
  check(result, call, work_failed);
  return true;
}

// Such a stream's work starts only after that of the legacy default stream.
bool follows_default_stream(CUstream stream) {
  unsigned flags = 0;
  check(driver().stream_flags(stream, &flags), "cuStreamGetFlags", work_failed);
  return stream && stream != CU_STREAM_LEGACY && !(flags & CU_STREAM_NON_BLOCKING);
}

[[gnu::hot]] bool is_capturing(CUstream stream) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  const CUresult result = driver().stream_is_capturing(stream, &status);
  // The default stream is off limits while a stream that is ordered against it captures.
  if (result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT)
    return true;
  check(result, "cuStreamIsCapturing", work_failed);
  return status != CU_STREAM_CAPTURE_STATUS_NONE;
}

bool is_complete(CUresult result, const char* call) {
  if (result == CUDA_ERROR_NOT_READY)
    return false;
  check(result, call, work_failed);
  return true;
}

class CudaFence : public Fence {
 public:
  explicit CudaFence(SharedContext context) : context_(std::move(context)) {}

  ~CudaFence() override {
    for (CUevent event : events_)
      context_->recycle(event);
  }

  bool is_pending() const { return needs_context_ || !events_.empty() || !capturing_.empty(); }

  // Without an event, wait() synchronises the context.
  void cover_context(CUevent recorded) {
    needs_context_ = !recorded;
    if (recorded)
      events_.push_back(recorded);
  }

  void cover(CUstream stream) {
    // wait() may be on another thread. The legacy stream follows every thread's default stream.
    if (is_capturing(stream))
      return capturing_.push_back(stream == CU_STREAM_PER_THREAD ? CU_STREAM_LEGACY : stream);
    // The query calls a stream done while a kernel runs on the legacy stream. An event waits for
    // that.
    const bool seems_done = is_complete(driver().stream_query(stream), "cuStreamQuery");
    if (seems_done && !follows_default_stream(stream))
      return;
    check(driver().event_record(add_event(), stream), "cuEventRecord", work_failed);
    if (seems_done && is_complete(driver().event_query(events_.back()), "cuEventQuery")) {
      context_->recycle(events_.back());
      events_.pop_back();
    }
  }

  void wait() override {
    const Scope scope(context_->handle());
    while (needs_context_ &&
           !has_covered_context(driver().context_synchronize(), "cuCtxSynchronize"))
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    for (CUevent event : events_)
      check(driver().event_synchronize(event), "cuEventSynchronize", work_failed);
    for (CUstream stream : capturing_) {
      CUevent event = add_event();
      while (!try_waiting(stream, event))
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  }

  void poll(Time until) override {
    const Scope scope(context_->handle());
    for (CUevent event : events_) {
      while (driver().event_query(event) == CUDA_ERROR_NOT_READY && Clock::now() < until)
        std::this_thread::yield();
    }
  }

 private:
  CUevent add_event() { return events_.emplace_back(context_->take_event()); }

  // The application may start another capture at any moment. That swallows our event harmlessly,
  // but waiting for the event then would invalidate the capture: hence the second look.
  static bool try_waiting(CUstream stream, CUevent event) {
    if (is_capturing(stream))
      return false;
    check(driver().event_record(event, stream), "cuEventRecord", work_failed);
    if (is_capturing(stream))
      return false;
    const CUresult result = driver().event_synchronize(event);
    if (result == CUDA_ERROR_CAPTURED_EVENT || result == CUDA_ERROR_INVALID_VALUE)
      return false;
    check(result, "cuEventSynchronize", work_failed);
    return true;
  }

  SharedContext context_;
  bool needs_context_ =
      false;  // On a driver before CUDA 12.5, or after a collision with a capture.
  std::vector<CUevent> events_;
  std::vector<CUstream> capturing_;  // Cannot be marked until their capture ends.
};

}  // namespace

[[gnu::hot]] uint64_t spoilt_captures() {
  return collisions.load(std::memory_order_relaxed);
}

[[gnu::hot]] std::unique_ptr<Fence> make_fence(const SharedContext& context, const Work& work) {
  if (!work.whole_context && work.streams.empty())
    return nullptr;
  const Scope scope(context->handle());
  CUevent recorded = nullptr;
  if (work.whole_context && driver().context_record_event) {
    recorded = context->take_event();
    if (!has_covered_context(driver().context_record_event(context->handle(), recorded),
                             "cuCtxRecordEvent"))
      context->recycle(std::exchange(recorded, nullptr));
    if (recorded && is_complete(driver().event_query(recorded), "cuEventQuery") &&
        work.streams.empty()) {
      context->recycle(recorded);
      return nullptr;
    }
  }

  auto fence = std::make_unique<CudaFence>(context);
  if (work.whole_context)
    fence->cover_context(recorded);
  for (GpuStream stream : work.streams)
    fence->cover(static_cast<CUstream>(stream));
  return fence->is_pending() ? std::move(fence) : nullptr;
}

}  // namespace cudaipc::cuda
