// SPDX-License-Identifier: LGPL-2.1-or-later
// The regions that programs without GStreamer see and set, as region of interest metas.

#pragma once

#include <gst/gst.h>

#include <span>

#include "wire/messages.h"

namespace cudaipc::gst {

void add_regions(std::span<const wire::Region> regions, GstBuffer* buffer);

// Leaves out those that the buffer has already.
void add_missing_regions(std::vector<wire::Region> regions, GstBuffer* buffer);

// An application's region is on a buffer twice, and so are those of some detectors. This removes
// each of the detections that repeats one of the regions of interest.
void remove_twins(std::vector<wire::Region>& regions, const std::vector<bool>& are_detections);

}  // namespace cudaipc::gst
