// SPDX-License-Identifier: LGPL-2.1-or-later
// The parts of a source that outlast its streams.
#pragma once

#include "buffers/contexts.h"
#include "buffers/device_memory.h"
#include "common/job_queue.h"
#include "common/report.h"
#include "source/base_src_workarounds.h"

namespace cudaipc::gst {

struct SourceParts {
  explicit SourceParts(GstBaseSrc* source)
      : base(source),
        contexts(GST_ELEMENT_CAST(source)),
        messages(GST_ELEMENT_CAST(source)),
        workarounds(source),
        copies(std::make_shared<CopyCounter::element_type>()) {}

  // Queues the bus message for a notice. It never blocks.
  void report(ConsumerNotice notice) {
    messages.send([element = GST_ELEMENT_CAST(base), notice = std::move(notice)] {
      using Kind = ConsumerNotice::Kind;
      if (notice.kind == Kind::warning)
        return post_warning(element, notice.text, notice.origin);
      GstStructure* fields = notice.kind == Kind::connected
                                 ? gst_structure_new_empty("cudaipc-connected")
                                 : gst_structure_new("cudaipc-disconnected", "reason",
                                                     G_TYPE_STRING, notice.text.c_str(), nullptr);
      gst_element_post_message(element, gst_message_new_element(GST_OBJECT_CAST(element), fields));
    });
  }

  GstBaseSrc* const base;
  Contexts contexts;
  JobQueue messages;
  BaseSrcWorkarounds workarounds;
  const CopyCounter copies;  // Buffers count their downloads, also after a stop.
};

}  // namespace cudaipc::gst
