// SPDX-License-Identifier: LGPL-2.1-or-later
// A frame's regions as region of interest metas and analytics detections, and back.
//
// Elements that convert a picture drop the parameters of a region of interest, and may drop or
// repeat the meta itself. So a meta of our own takes the whole regions along, and the others only
// say what has become of them.
#pragma once

#include <gst/gst.h>

#include "metas/analytics.h"
#include "translate/reframing.h"

namespace cudaipc::gst {

// wire::Region::native.
struct NativeRegion {
  static NativeRegion of(const wire::Region& region) {
    return region.native.empty() ? NativeRegion() : wire::unpack<NativeRegion>(region.native);
  }

  bool is_of_interest = true;  // Which metas it is in.
  bool is_detection = true;
  bool has_other_id = false;  // Its region of interest had this one, which was 0 or taken.
  int32_t other_id = 0;
  float rotation = 0;
  std::vector<wire::Bytes> parameters;

  static void fields(auto& self, auto& io) {
    io(self.is_of_interest, self.is_detection, self.has_other_id, self.other_id, self.rotation,
       self.parameters);
  }
};

// `graphs` are the bodies of the frame's analytics records. Its tensors are carried already.
void show_regions(std::vector<wire::Region> regions, std::span<const wire::ByteView> graphs,
                  GstBuffer* buffer, Omissions& omissions);

struct FoundRegions {
  std::vector<wire::Region> regions;
  RegionsOfDetections of_detections;
};

// `path` is what the buffer has been through.
FoundRegions find_regions(GstBuffer* buffer, const Path& path, Omissions& omissions);

// Whether find_regions() covers it.
bool is_of_regions(const GstMeta* meta);

}  // namespace cudaipc::gst
