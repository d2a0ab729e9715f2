// SPDX-License-Identifier: LGPL-2.1-or-later
#include "memory/cuda/context.h"

namespace cudaipc::cuda {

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
  });
  // Dropping the owner may destroy the context, so at exit it is moved where nothing drops it.
  auto* owner = new (std::nothrow) std::shared_ptr<void>(std::move(owner_));
  clean_up(nullptr, [owner] { delete owner; });
}  // NOLINT(clang-analyzer-cplusplus.NewDeleteLeaks)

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

std::mutex& pool_mutex() {
  static std::mutex mutex;
  return mutex;
}

}  // namespace cudaipc::cuda
