// SPDX-License-Identifier: LGPL-2.1-or-later
// Takes a frame's lineage from a source to a sink.
#pragma once

#include "metas/own_meta.h"
#include "stream/lineage.h"

namespace cudaipc::gst {

struct LineageMeta {
  static constexpr const char* name = "GstCUDAIpcLineageMeta";

  // A buffer that is made of several keeps the first one's.
  void copy_to(GstBuffer* buffer) const {
    if (LineageMeta* copy =
            OwnMeta<LineageMeta>::of(buffer) ? nullptr : OwnMeta<LineageMeta>::add(buffer))
      *copy = *this;
  }

  Lineage lineage;
  GstClockTime timestamp = 0;  // The PTS, or else the DTS, that the source gave the buffer.
};

}  // namespace cudaipc::gst
