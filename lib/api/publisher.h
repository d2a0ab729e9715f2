// SPDX-License-Identifier: LGPL-2.1-or-later
// Publishes the C API's frames, with an application's metadata.

#pragma once

#include <optional>

#include "api/frame.h"

namespace cudaipc::api {

// For one thread at a time.
class Publisher {
 public:
  // `link` must outlive it.
  explicit Publisher(Producer& link) : link_(link) {}

  // `frame` is a borrowed one, a received one, or an empty one for tensors alone. Returns
  // CUDAIPC_OK or CUDAIPC_TIMEOUT.
  cudaipc_result publish(cudaipc_frame& frame, const cudaipc_metadata* metadata,
                         cudaipc_stream stream, Time deadline);

 private:
  void set_times(wire::Frame& description, const FrameKind& kind, const cudaipc_frame* model,
                 const cudaipc_metadata& given);
  void announce(const SharedKind& kind, const SharedKind& model);
  bool pass_on(const SharedEvents& events, bool with_headers, Time deadline);

  Producer& link_;
  std::optional<int64_t> first_clock_time_;
  // What the link's stream was last made from.
  SharedKind kind_;
  SharedKind model_;
  StickyEvents events_sent_;
};

}  // namespace cudaipc::api
