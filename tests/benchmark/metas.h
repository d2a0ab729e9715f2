// SPDX-License-Identifier: LGPL-2.1-or-later
// The metadata that the benchmark's frames carry.
#pragma once

#include <gst/gst.h>

namespace cudaipc::test {

// In both processes, since nvcodec's source rebuilds only the custom metas that it knows.
void register_metas();

// A custom meta of two integers.
void add_custom_meta(GstBuffer* buffer, int number);
bool has_custom_meta(GstBuffer* buffer);

// As analytics where GStreamer has that, and otherwise as regions of interest.
void add_detections(GstBuffer* buffer, int count);
int count_detections(GstBuffer* buffer);

}  // namespace cudaipc::test
