// SPDX-License-Identifier: LGPL-2.1-or-later
// Watches a sink's pipeline for errors. A source that fails posts one and then sends EOS, and an
// application that sees one stops the pipeline. Consumers must take neither for a clean end.
#pragma once

#include <gst/gst.h>

#include <memory>
#include <optional>
#include <string>

#include "common/ref.h"

namespace cudaipc::gst {

// It cannot see a message that the application's synchronous bus handler drops.
class PipelineErrors {
 public:
  explicit PipelineErrors(GstPad* sink_pad);
  PipelineErrors(const PipelineErrors&) = delete;
  ~PipelineErrors();

  // A buffer has reached the sink.
  void note_buffer();
  // The stream has been flushed, and starts afresh.
  void forget();

  // The error of an element upstream that has not been restarted since.
  std::optional<std::string> cause_of_eos() const;
  // That, or an error elsewhere that the stream has not outlived by a second.
  std::optional<std::string> cause_of_stop() const;

 private:
  struct Log;

  GstPad* pad_;
  std::shared_ptr<Log> log_;  // The bus's handler may still be running when this is gone.
  Ref<GstBus> bus_;
  gulong handler_ = 0;
};

}  // namespace cudaipc::gst
