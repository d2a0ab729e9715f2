// SPDX-License-Identifier: LGPL-2.1-or-later
// The entry points that C and Python share, with their arguments in the library's own types. They
// throw, and are otherwise the functions of cudaipc.h that have their names.
#pragma once

#include "api/boundary.h"

namespace cudaipc::api {

// What a program publishes along with a frame. See cudaipc_metadata.
struct Metadata {
  int64_t pts = CUDAIPC_NO_TIME;
  int64_t dts = CUDAIPC_NO_TIME;
  int64_t duration = CUDAIPC_NO_TIME;
  int64_t clock_time = CUDAIPC_NO_TIME;
  const cudaipc_frame* like = nullptr;
  bool dependent = false;
  bool replace_regions = false;
  std::vector<wire::Region> regions;
  std::vector<std::pair<std::string, cudaipc_frame*>> tensors;
  wire::Bytes fields;  // Of the application's meta.
};

// `given` may be null.
Metadata metadata_from(const cudaipc_metadata* given);

cudaipc_consumer* open_consumer(ConsumerSettings settings);
// Null if there is no frame. Results that one waits for may be given up on at `next_look`.
cudaipc_frame* receive_at_once(cudaipc_consumer& consumer, Time& next_look);
bool holds_whole_window(cudaipc_consumer& consumer);
inline constexpr const char* window_advice =
    "this consumer holds its whole window, so no frame can arrive; release frames and the tensors "
    "made from them, keep copies instead, or raise the window";
cudaipc_producer* open_producer(const ProducerSettings& settings);
// For a caller that has work of its own before publish(). Any thread may call it.
void expect_frame(cudaipc_producer& producer);
cudaipc_result publish(cudaipc_producer* producer, cudaipc_frame** frame, const Metadata& metadata,
                       cudaipc_stream stream, int32_t timeout);
cudaipc_result publish_tensors(cudaipc_producer* producer, const cudaipc_format& format,
                               const Metadata& metadata, cudaipc_stream stream, int32_t timeout);
cudaipc_result forward(cudaipc_producer* producer, cudaipc_frame* frame, const Metadata& metadata,
                       cudaipc_stream stream, int32_t timeout);

}  // namespace cudaipc::api
