// SPDX-License-Identifier: LGPL-2.1-or-later
#include "memory/cuda/context.h"

#include "memory/cuda/cuda.h"

namespace cudaipc::cuda {

void drop_unless_exiting(std::shared_ptr<void> owner) noexcept {
  auto* moved = new (std::nothrow) std::shared_ptr<void>(std::move(owner));
  clean_up(nullptr, [moved] { delete moved; });
}  // NOLINT(clang-analyzer-cplusplus.NewDeleteLeaks)

Context::Context(CUcontext handle, std::shared_ptr<void> owner)
    : handle_(handle), owner_(std::move(owner)) {
  const Scope scope(handle_);
  check(driver().context_device(&device_), "cuCtxGetDevice");
  check(driver().stream_create(&stream_, CU_STREAM_NON_BLOCKING), "cuStreamCreate");
}

Context::~Context() {
  clean_up(handle_, [this] {
    for (CUevent event : idle_events_)
      driver().event_destroy(event);
    driver().stream_destroy(stream_);
    if (background_stream_)
      driver().stream_destroy(background_stream_);
  });
  drop_unless_exiting(std::move(owner_));
}

CUstream Context::background_stream() {
  const std::lock_guard lock(mutex_);
  if (!background_stream_)
    check(driver().stream_create(&background_stream_, CU_STREAM_NON_BLOCKING), "cuStreamCreate");
  return background_stream_;
}

[[gnu::hot]] CUevent Context::take_event() {
  CUevent event = nullptr;
  const std::lock_guard lock(mutex_);
  if (idle_events_.empty()) {
    check(driver().event_create(&event, CU_EVENT_DISABLE_TIMING | CU_EVENT_BLOCKING_SYNC),
          "cuEventCreate");
  } else {
    event = idle_events_.back();
    idle_events_.pop_back();
  }
  return event;
}

[[gnu::hot]] void Context::recycle(CUevent event) {
  const std::lock_guard lock(mutex_);
  idle_events_.push_back(event);
}

}  // namespace cudaipc::cuda
