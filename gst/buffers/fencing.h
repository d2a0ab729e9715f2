// SPDX-License-Identifier: LGPL-2.1-or-later
// Which GPU work an element waits for before it lets go of CUDA memory: the `fence` property.
#pragma once

#include <gst/gst.h>

#include <functional>
#include <memory>
#include <string>

#include "memory/device.h"
#include "os/origin.h"
#include "stream/options.h"

namespace cudaipc::gst {

enum class FenceScope { context, stream };

inline constexpr auto fence_scopes =
    std::to_array<Option::Choice>({{"context", "All the work in the CUDA context"},
                                   {"stream", "Only the work on the memory's own CUDA stream"}});
inline constexpr Option fence_option{.name = "fence",
                                     .nick = "Fence",
                                     .meaning = "The GPU work that each frame waits for",
                                     .choices = fence_scopes,
                                     .type_name = "GstCUDAIpcFence"};

// Used on the streaming thread only, unless noted. The work that it returns may go to any thread,
// and outlive it.
class Fencing {
 public:
  using Warn = std::function<void(const std::string&, Origin)>;

  Fencing(FenceScope scope, Warn warn);

  FenceScope scope() const { return scope_; }

  // The work on memory whose own stream is this GstCudaStream, or the default stream for null.
  // Suggests fence=stream, once, when the rest of the context has often kept such memory waiting.
  Work work_on(GstMiniObject* stream);

  // Any thread. The work that work_on() has returned, or returns before the next learn_streams(),
  // may be on other streams, so its fences cover the context.
  void doubt_streams();
  // Before asking which streams the work is on. It doubts the earlier answers.
  void learn_streams();

  // Says, once, that fence=stream is set and cannot be honoured. `why` completes "since ...".
  void note_fallback(const char* why);
  // Says so if a fence of the context has spoilt an application's graph capture. It does that once.
  void report_collisions();

 private:
  class Delays;
  class Policy;
  struct Shared;

  FenceScope scope_;
  Warn warn_;
  bool has_warned_ = false;
  uint64_t collisions_;
  std::shared_ptr<Shared> shared_;
  uint64_t known_doubts_ = 0;       // Those that came before the streams were learnt.
  std::shared_ptr<Policy> policy_;  // Of the last stream.
};

}  // namespace cudaipc::gst
