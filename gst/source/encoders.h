// SPDX-License-Identifier: LGPL-2.1-or-later
// Finds NVENC downstream, which cannot read a memory pool. The allocation query does not show it
// behind a tee, in a bin, or behind an element that passes CUDA memory through.
#pragma once

#include <gst/video/video.h>

#include <algorithm>

#include "common/graph.h"

namespace cudaipc::gst {

inline constexpr const char* overlay_type_name = "GstCUDAIpcOverlay";

inline bool is_overlay(GstObject* element) {
  return g_str_equal(G_OBJECT_TYPE_NAME(element), overlay_type_name) != FALSE;
}

// Past every element but another encoder, since any may leave a buffer as it is. Our overlay does
// not when NVENC is behind it.
enum class Overlays { are_passed, end_the_search };
inline bool feeds_nvenc(GstPad* source_pad, Overlays overlays = Overlays::are_passed) {
  const GType nvenc = g_type_from_name("GstNvEncoder");
  const auto is_last = [overlays](GstObject* owner) {
    return GST_IS_VIDEO_ENCODER(owner) ||
           (overlays == Overlays::end_the_search && is_overlay(owner));
  };
  return nvenc != 0 && std::ranges::any_of(ends_from(source_pad, is_last), [&](const auto& end) {
           const Ref<GstObject> owner(gst_pad_get_parent(end.get()));
           return G_TYPE_CHECK_INSTANCE_TYPE(owner.get(), nvenc);
         });
}

// Whether an element downstream would rather have CUDA memory than a download.
inline bool works_on_the_gpu(GstPad* source_pad) {
  return feeds_nvenc(source_pad) ||
         std::ranges::any_of(ends_from(source_pad, is_overlay), [&](const auto& end) {
           const Ref<GstObject> owner(gst_pad_get_parent(end.get()));
           return owner && is_overlay(owner.get());
         });
}

}  // namespace cudaipc::gst
