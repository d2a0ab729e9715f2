// SPDX-License-Identifier: LGPL-2.1-or-later
// Finds NVENC downstream, which cannot read a memory pool. The allocation query does not show it
// behind a tee, in a bin, or behind an element that passes CUDA memory through.
#pragma once

#include <gst/video/video.h>

#include <algorithm>

#include "common/graph.h"

namespace cudaipc::gst {

// Past every element but another encoder, since any may leave a buffer as it is.
inline bool feeds_nvenc(GstPad* source_pad) {
  const GType nvenc = g_type_from_name("GstNvEncoder");
  const auto is_encoder = [](GstObject* owner) { return GST_IS_VIDEO_ENCODER(owner); };
  return nvenc != 0 && std::ranges::any_of(ends_from(source_pad, is_encoder), [&](const auto& end) {
           const Ref<GstObject> owner(gst_pad_get_parent(end.get()));
           return G_TYPE_CHECK_INSTANCE_TYPE(owner.get(), nvenc);
         });
}

}  // namespace cudaipc::gst
