// SPDX-License-Identifier: LGPL-2.1-or-later
// What every entry point of the C API does: check arguments, and turn exceptions into results.
#pragma once

#include <pthread.h>

#include <span>

#include "cudaipc.h"
#include "os/clock.h"
#include "os/error.h"
#include "stream/options.h"

namespace cudaipc::api {

// CUDAIPC_NO_STREAM and CUDAIPC_WHOLE_CONTEXT, as numbers.
inline constexpr intptr_t no_stream = -1;
inline constexpr intptr_t whole_context = -2;

// How long another thread has to release a frame before a full window is an error.
inline constexpr Duration window_patience = std::chrono::seconds(1);

inline size_t row_bytes_of(const cudaipc_plane& plane) {
  return plane.width * plane.channels * plane.sample_bytes;
}

// Sets this thread's last error.
cudaipc_result report(cudaipc_result result, const char* message) noexcept;
cudaipc_result report_current_exception() noexcept;

// A cancellation would unwind through our locks and destructors, and end the process. It takes
// effect after the call instead.
class Uncancellable {
 public:
  Uncancellable() { pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &previous_); }
  Uncancellable(const Uncancellable&) = delete;
  ~Uncancellable() { pthread_setcancelstate(previous_, nullptr); }

 private:
  int previous_ = PTHREAD_CANCEL_ENABLE;
};

template <class Body>
cudaipc_result guarded(const Body& body) noexcept try {
  const Uncancellable uncancellable;
  return body();
} catch (...) {
  return report_current_exception();
}

template <class T>
T& required(T* argument, const char* name) {
  if (!argument)
    throw Error(Errc::invalid, "the argument '", name, "' is NULL");
  return *argument;
}

// A frame, a producer or a consumer of this process.
template <class Handle>
Handle& usable(Handle* handle, const char* name) {
  required(handle, name).fork_guard.check();
  return *handle;
}

template <class T>
std::span<T> required_list(T* items, size_t count, const char* name) {
  return {count > 0 ? &required(items, name) : nullptr, count};
}

template <class Struct>
Struct& checked_struct(Struct* given, const char* name) {
  if (required(given, name).struct_size != sizeof(Struct)) {
    throw Error(Errc::invalid, "'", name, "' has a wrong struct_size; start from its _INIT macro, ",
                "and build against the cudaipc.h of release ", CUDAIPC_VERSION);
  }
  return *given;
}

template <class Struct>
Struct read_struct(const Struct* given, const Struct& defaults, const char* name) {
  return given ? checked_struct(given, name) : defaults;
}

inline void write_stats(cudaipc_stats* to, cudaipc_stats from) {
  from.struct_size = sizeof from;
  checked_struct(to, "stats") = from;
}

inline Time deadline_in(int32_t milliseconds) {
  return milliseconds < 0 ? never : Clock::now() + std::chrono::milliseconds(milliseconds);
}

template <class Value>
std::optional<Value> unless_unset(int32_t given, const char* name) {
  if (given < 0 && given != CUDAIPC_UNSET)
    throw Error(Errc::invalid, name, " is ", given, "; give no less than 0, or CUDAIPC_UNSET");
  return given < 0 ? std::nullopt : std::optional(static_cast<Value>(given));
}

inline Duration seconds_option(double given, const char* name) {
  if (!(given >= 0 && given <= INT32_MAX))
    throw Error(Errc::invalid, name, " is ", given, "; give seconds");
  return from_seconds(given);
}

// Zero means "for ever".
Duration timeout_option(int32_t milliseconds, const char* name);
BackendChoice backend_option(cudaipc_backend backend);

// For a link that a program opens. Its lines start with the end's role and its address.
Log log_for(const char* role, const std::string& address);

// A forked child has the handles, but neither their descriptors nor their threads, and their locks
// may be held. Closing a producer there would remove its parent's socket file.
class ForkGuard {
 public:
  ForkGuard();
  bool is_this_process() const;
  void check() const;

 private:
  unsigned forks_;
};

}  // namespace cudaipc::api
