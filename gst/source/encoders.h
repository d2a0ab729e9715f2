// SPDX-License-Identifier: LGPL-2.1-or-later
// Finds NVENC downstream, which cannot read a memory pool. The allocation query does not show it
// behind a tee, in a bin, or behind an element that passes CUDA memory through.
#pragma once

#include <gst/video/video.h>

#include <set>
#include <vector>

#include "common/ref.h"

namespace cudaipc::gst {

// Past every element but another encoder, since any may leave a buffer as it is.
inline bool feeds_nvenc(GstPad* source_pad) {
  const GType nvenc = g_type_from_name("GstNvEncoder");
  std::vector<Ref<GstPad>> outputs;
  if (nvenc != 0)
    outputs.emplace_back(GST_PAD_CAST(gst_object_ref(source_pad)));
  std::set<GstPad*> seen;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Ref<GstPad> input(gst_pad_get_peer(outputs[i].get()));
    const Ref<GstObject> owner(input ? gst_pad_get_parent(input.get()) : nullptr);
    if (owner && G_TYPE_CHECK_INSTANCE_TYPE(owner.get(), nvenc))
      return true;
    GstIterator* links = owner && !GST_IS_VIDEO_ENCODER(owner.get())
                             ? gst_pad_iterate_internal_links(input.get())
                             : nullptr;
    if (!links)
      continue;
    // A change of the pads meanwhile is followed by a new negotiation.
    for (GValue link = G_VALUE_INIT; gst_iterator_next(links, &link) == GST_ITERATOR_OK;
         g_value_unset(&link)) {
      if (seen.insert(GST_PAD_CAST(g_value_get_object(&link))).second)
        outputs.emplace_back(GST_PAD_CAST(g_value_dup_object(&link)));
    }
    gst_iterator_free(links);
  }
  return false;
}

}  // namespace cudaipc::gst
