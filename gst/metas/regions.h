// SPDX-License-Identifier: LGPL-2.1-or-later
// The regions that programs without GStreamer see and set, as region of interest metas.

#pragma once

#include <gst/gst.h>

#include <gst/video/video.h>
#include <bit>
#include <set>
#include <span>

#include "metas/codec.h"
#include "metas/labels.h"
#include "wire/messages.h"
#include "wire/meta_records.h"

namespace cudaipc::gst {

[[gnu::hot]] inline void add_regions(std::span<const wire::Region> regions, GstBuffer* buffer) {
  for (const wire::Region& r : regions) {
    const auto [x, y, width, height] = wire::clipped_box(r);
    auto* roi = gst_buffer_add_video_region_of_interest_meta_id(buffer, quark_of(r.label), x, y,
                                                                width, height);
    GstStructure* detection = gst_structure_new_empty("detection");
    if (r.confidence >= 0)
      gst_structure_set(detection, "confidence", G_TYPE_DOUBLE, double{r.confidence}, nullptr);
    if (r.track != wire::none)
      gst_structure_set(detection, "track", G_TYPE_UINT64, guint64{r.track}, nullptr);
    gst_video_region_of_interest_meta_add_param(roi, detection);
  }
}

// Leaves out those that the buffer has already.
inline void add_missing_regions(std::vector<wire::Region> regions, GstBuffer* buffer) {
  std::set<std::pair<GQuark, std::array<uint32_t, 4>>> there;
  gpointer state = nullptr;
  while (GstMeta* meta = gst_buffer_iterate_meta_filtered(
             buffer, &state, GST_VIDEO_REGION_OF_INTEREST_META_API_TYPE)) {
    const auto& roi = as<GstVideoRegionOfInterestMeta>(meta);
    there.insert({roi.roi_type, {roi.x, roi.y, roi.w, roi.h}});
  }
  std::erase_if(regions, [&](const wire::Region& region) {
    return there.contains({quark_of(region.label), wire::clipped_box(region)});
  });
  add_regions(regions, buffer);
}

// An application's region is on a buffer twice, and so are those of some detectors. This removes
// each of the detections that repeats one of the regions of interest.
inline void remove_twins(std::vector<wire::Region>& regions,
                         const std::vector<bool>& are_detections) {
  const auto key_of = [](const wire::Region& r) {
    const auto confidence = std::bit_cast<uint32_t>(r.confidence >= 0 ? r.confidence : -1.0F);
    return std::tuple(wire::clipped_box(r), r.label, confidence, r.track);
  };
  std::multiset<decltype(key_of({}))> of_interest;
  for (size_t i = 0; i < regions.size(); ++i) {
    if (!are_detections[i])
      of_interest.insert(key_of(regions[i]));
  }
  std::vector<wire::Region> rest;
  for (size_t i = 0; i < regions.size(); ++i) {
    if (!are_detections[i] || !of_interest.extract(key_of(regions[i])))
      rest.push_back(std::move(regions[i]));
  }
  regions = std::move(rest);
}

}  // namespace cudaipc::gst
