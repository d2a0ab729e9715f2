// SPDX-License-Identifier: LGPL-2.1-or-later
// The meta that takes a frame's lineage from a source to a sink. It has no tags, so elements that
// scale, convert, encode or decode copy it to what they make.
#pragma once

#include <gst/gst.h>

#include "stream/lineage.h"

namespace cudaipc::gst {

struct LineageMeta {
  GstMeta meta;
  Lineage lineage;
  GstClockTime timestamp;  // The PTS, or else the DTS, that the source gave the buffer.
};

const GstMetaInfo* lineage_meta_info();
void add_lineage(GstBuffer* buffer, const Lineage& lineage, GstClockTime timestamp);
// Null if the buffer has none.
const LineageMeta* lineage_of(GstBuffer* buffer);

}  // namespace cudaipc::gst
