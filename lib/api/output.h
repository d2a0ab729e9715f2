// SPDX-License-Identifier: LGPL-2.1-or-later
// Turns the C API's frames and metadata into what a Publisher takes.

#pragma once

#include <optional>

#include "api/frame.h"
#include "api/programs.h"
#include "stream/publisher.h"
#include "stream/relay.h"

namespace cudaipc::api {

// For one thread at a time.
class Output {
 public:
  // `link` must outlive it.
  explicit Output(Producer& link) : link_(link), relay_(std::make_shared<Relay>(link)) {}
  Output(const Output&) = delete;
  ~Output() { relay_->stop(); }

  // `frame` is a borrowed one, a received one, or an empty one for tensors alone. Returns
  // CUDAIPC_OK or CUDAIPC_TIMEOUT.
  cudaipc_result publish(cudaipc_frame& frame, const Metadata& given, cudaipc_stream stream,
                         Time deadline);
  // Before the end of the stream.
  void send_last_events() { relay_->finish(); }

 private:
  // Nothing if the frame is to be published.
  std::optional<cudaipc_result> await_consumers(Time deadline);
  void set_times(wire::Frame& description, const FrameKind& kind, const cudaipc_frame* model,
                 const Metadata& given);
  void announce(const SharedKind& kind, const SharedKind& model);

  Producer& link_;
  const bool is_live_ = link_.is_live();  // As it was opened.
  Publisher publisher_{link_};
  const std::shared_ptr<Relay> relay_;
  std::optional<int64_t> first_clock_time_;
  uint64_t next_pts_ = 0;  // Where its last frame of its own ends.
  bool has_told_of_wait_ = false;
  // What the link's stream was last made from.
  SharedKind kind_;
  SharedKind model_;
};

}  // namespace cudaipc::api
