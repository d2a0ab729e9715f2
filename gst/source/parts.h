// SPDX-License-Identifier: LGPL-2.1-or-later
// The parts of a source that outlast its streams.
#pragma once

#include "buffers/contexts.h"
#include "buffers/device_memory.h"
#include "common/job_queue.h"
#include "source/base_src_workarounds.h"

namespace cudaipc::gst {

struct SourceParts {
  explicit SourceParts(GstBaseSrc* source);

  // Queues the bus message for a notice. It never blocks.
  void report(ConsumerNotice notice);

  GstBaseSrc* const base;
  Contexts contexts;
  JobQueue messages;
  BaseSrcWorkarounds workarounds;
  const CopyCounter copies;  // Buffers count their downloads, also after a stop.
};

}  // namespace cudaipc::gst
