// SPDX-License-Identifier: LGPL-2.1-or-later
// Raw video layouts, between GStreamer's terms and the wire's.
#pragma once

#include <gst/video/video.h>

#include <optional>
#include <vector>

#include "memory/device.h"
#include "wire/layout.h"

namespace cudaipc::gst {

struct SizedLayout {
  wire::Layout layout;
  uint64_t size;
};

// A format and a size whose frames are plain planes, one picture to a buffer. Everything else, such
// as tiles or a palette, crosses as opaque bytes.
class Picture {
 public:
  // Throws if the picture is beyond the frame limit.
  static std::optional<Picture> from(const GstCaps* caps);

  const GstVideoInfo& info() const { return info_; }
  Picture resized(uint32_t width, uint32_t height) const;

  // The layout of a buffer without a GstVideoMeta. Its size is info().size.
  wire::Layout default_layout() const { return layout_with(info_.offset, info_.stride); }
  wire::Layout layout_with(const gsize* offsets, const gint* strides) const;

  // The default layout in host memory, and gstreamer-cuda's on a GPU.
  SizedLayout slot_on(const Device& device) const;

  // Whether `layout` has all the pixels of a picture of its own size, which is at least ours.
  bool is_covered_by(const wire::Layout& layout) const;
  // The part of `layout` that has our size and starts at (x, y), or as near as fits.
  wire::Layout cropped_from(const wire::Layout& layout, uint32_t x, uint32_t y) const;

  // The info of a buffer with this layout and size.
  GstVideoInfo info_for(const wire::Layout& layout, uint64_t size) const;
  void add_meta(GstBuffer* buffer, const wire::Layout& layout) const;

 private:
  explicit Picture(const GstVideoInfo& info) : info_(info) {}

  GstVideoInfo info_;
};

}  // namespace cudaipc::gst
