// SPDX-License-Identifier: LGPL-2.1-or-later
// Segmentation masks, which cross as tensors. Only for a GStreamer that has them.

#pragma once

#include <gst/analytics/analytics.h>

#include <optional>

#include "metas/tensors.h"
#include "wire/bytes.h"

namespace cudaipc::gst {

// The body of an analytics entry.
struct Mask {
  int32_t x = 0;  // The part of the picture that it covers.
  int32_t y = 0;
  uint32_t covered_width = 0;
  uint32_t covered_height = 0;
  std::vector<uint32_t> region_ids;
  std::string format;
  uint32_t width = 0;
  uint32_t height = 0;
  std::string tensor;  // The one that has its samples, or else empty.
  wire::Bytes samples;

  static void fields(auto& self, auto& io) {
    io(self.x, self.y, self.covered_width, self.covered_height, self.region_ids, self.format,
       self.width, self.height, self.tensor, self.samples);
  }
};

// Adds its samples to `tensors` while there is room there. Nothing, if it is malformed.
std::optional<Mask> mask_of(const GstAnalyticsMtd& mtd, BufferTensors& tensors);

// Takes its tensor from those that `buffer` carries. False if that does not fit it.
bool add_mask(const Mask& mask, GstBuffer* buffer, GstAnalyticsRelationMeta* meta,
              GstAnalyticsMtd& mtd);

// A mask of the whole picture for each carried tensor that an application has named as one.
std::vector<Mask> masks_among_tensors(GstBuffer* buffer);

}  // namespace cudaipc::gst
