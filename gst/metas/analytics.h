// SPDX-License-Identifier: LGPL-2.1-or-later
// The analytics relation meta: detections, classifications, tracks, masks and their relations. On
// the wire a detection only names its region.
#pragma once

#include <gst/gst.h>

#include <map>
#include <optional>
#include <span>

#include "translate/omissions.h"
#include "wire/messages.h"

namespace cudaipc::gst {

struct DetectionKey {
  const GstMeta* meta = nullptr;
  guint id = 0;

  auto operator<=>(const DetectionKey&) const = default;
};

struct Detection {
  DetectionKey key;
  wire::Region region;  // With the first track that it is related to.
  float rotation = 0;
  std::optional<guint> parent;  // The detection that contains it.
};

struct RegionOfDetection {
  uint64_t identity = 0;
  uint64_t track =
      wire::none;  // If the region has another by now, the related tracks are out of date.

  static void fields(auto& self, auto& io) { io(self.identity, self.track); }
};
using RegionsOfDetections = std::map<DetectionKey, RegionOfDetection>;

std::vector<Detection> detections_on(GstBuffer* buffer);

// Makes one meta of the graphs, the regions that none of them has, and a program's masks. Returns
// each region's detection, if it has one.
std::vector<std::optional<guint>> add_analytics(std::span<const wire::Region> regions,
                                                std::span<const wire::ByteView> graphs,
                                                GstBuffer* buffer, Omissions& omissions);

bool is_analytics(const GstMeta* meta);

}  // namespace cudaipc::gst
