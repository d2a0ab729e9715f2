// SPDX-License-Identifier: LGPL-2.1-or-later
// Tells what a link does, to whichever log its user has.
#pragma once

#include <memory>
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

// It is called on any thread, under the link's locks, and for as long as a frame is held.
class LogWriter {
 public:
  virtual ~LogWriter() = default;
  // No level above this one is wanted. It is read on every frame, at any time, for as long as the
  // process lives.
  virtual const int* ceiling() const = 0;
  virtual bool wants(LogLevel /*level*/) const { return true; }
  virtual void write(LogLevel level, const Origin& origin, const std::string& text) const = 0;
};

// While it is off, a line costs one comparison. By default it logs nothing.
class Log {
 public:
  Log() = default;
  explicit Log(std::shared_ptr<const LogWriter> writer)
      : ceiling_(writer->ceiling()), writer_(std::move(writer)) {}

  bool wants(LogLevel level) const {
    if (static_cast<int>(level) > __atomic_load_n(ceiling_, __ATOMIC_RELAXED)) [[likely]]
      return false;
    return writer_->wants(level);
  }

  // A line that there is no memory for is left out, so that logging changes no outcome.
  template <class... Parts>
  [[gnu::cold, gnu::noinline]] void write(LogLevel level, Origin origin,
                                          const Parts&... parts) const noexcept {
    try {
      writer_->write(level, origin, printable(cat(parts...)));
    } catch (const std::bad_alloc&) {
      return;
    }
  }

 private:
  static constexpr int off = 0;

  const int* ceiling_ = &off;
  std::shared_ptr<const LogWriter> writer_;
};

}  // namespace cudaipc

// The parts are not evaluated unless the level is on.
#define CUDAIPC_LOG(log, level, ...)                                                     \
  ((log).wants(::cudaipc::LogLevel::level)                                               \
       ? (log).write(::cudaipc::LogLevel::level, ::cudaipc::Origin::here(), __VA_ARGS__) \
       : void())
