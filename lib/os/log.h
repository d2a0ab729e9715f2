// SPDX-License-Identifier: LGPL-2.1-or-later
// Tells what a link does, to whichever log its user has.
#pragma once

#include <functional>
#include <string>

#include "os/origin.h"
#include "os/text.h"

namespace cudaipc {

// The numbers are GStreamer's.
enum class LogLevel {
  warning = 2,
  info = 4,   // Connections, streams and pools.
  debug = 5,  // Why a frame was copied, dropped or kept waiting.
  trace = 6,  // Every frame.
};

// While it is off, a line costs one comparison. By default it logs nothing.
class Log {
 public:
  // It is called on any thread, under the link's locks, and for as long as a frame is held.
  using Writer = std::function<void(LogLevel, const Origin&, const std::string&)>;

  Log() = default;
  // No level above `ceiling` is wanted. That is read on every frame, for as long as the process
  // lives.
  Log(const int* ceiling, Writer writer) : ceiling_(ceiling), writer_(std::move(writer)) {}

  bool wants(LogLevel level) const {
    return static_cast<int>(level) <= __atomic_load_n(ceiling_, __ATOMIC_RELAXED);
  }

  // A line that there is no memory for is left out, so that logging changes no outcome.
  template <class... Parts>
  [[gnu::cold, gnu::noinline]] void write(LogLevel level, Origin origin,
                                          const Parts&... parts) const noexcept {
    try {
      writer_(level, origin, printable(cat(parts...)));
    } catch (const std::bad_alloc&) {
      return;
    }
  }

 private:
  static constexpr int off = 0;

  const int* ceiling_ = &off;
  Writer writer_;
};

}  // namespace cudaipc

// The parts are not evaluated unless the level is on.
#define CUDAIPC_LOG(log, level, ...)                                                     \
  ((log).wants(::cudaipc::LogLevel::level)                                               \
       ? (log).write(::cudaipc::LogLevel::level, ::cudaipc::Origin::here(), __VA_ARGS__) \
       : void())
