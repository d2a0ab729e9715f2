// SPDX-License-Identifier: LGPL-2.1-or-later
// The caps that the source can give for a producer's stream.
#pragma once

#include <gst/gst.h>

#include "buffers/gstcuda.h"
#include "common/ref.h"
#include "stream/kind.h"
#include "translate/structures.h"
#include "wire/messages.h"

namespace cudaipc::gst {

// Keeps the features that are not about memory.
inline Ref<GstCaps> in_memory(const GstCaps* caps, bool cuda) {
  GstCapsFeatures* features = gst_caps_features_new_empty();
  if (cuda)
    gst_caps_features_add(features, gstcuda::caps_feature);
  const GstCapsFeatures* before = gst_caps_get_features(caps, 0);
  for (guint i = 0; i < gst_caps_features_get_size(before); ++i) {
    const char* feature = gst_caps_features_get_nth(before, i);
    if (!g_str_has_prefix(feature, "memory:") ||
        (!cuda && g_str_equal(feature, GST_CAPS_FEATURE_MEMORY_SYSTEM_MEMORY)))
      gst_caps_features_add(features, feature);
  }
  if (gst_caps_features_get_size(features) == 0)
    gst_caps_features_add(features, GST_CAPS_FEATURE_MEMORY_SYSTEM_MEMORY);
  Ref<GstCaps> changed(gst_caps_copy(caps));
  gst_caps_set_features(changed.get(), 0, features);
  return changed;
}

// The producer's own caps first, then the same in the other kind of memory where the frames allow
// it. Null for a stream without caps.
// `has_gpu` is false if the frames are in host memory here, wherever the producer has them.
inline Ref<GstCaps> caps_offer(const wire::Stream& stream, bool has_gpu) {
  if (stream.caps.empty() && !stream.is_raw_video())
    return nullptr;
  if (stream.caps.empty() &&
      gst_video_format_from_string(stream.format.c_str()) == GST_VIDEO_FORMAT_UNKNOWN)
    throw Error(Errc::format, "this GStreamer lacks the video format ", quote(stream.format));
  const Ref<GstCaps> theirs = parse_caps(stream.caps.empty() ? caps_for(stream) : stream.caps);
  if (!theirs || !gst_caps_is_fixed(theirs.get()))
    throw Error(Errc::protocol, "caps that are malformed or not fixed: ", quote(stream.caps));

  Ref<GstCaps> system = in_memory(theirs.get(), false);
  const std::optional<Picture> picture = Picture::from(theirs.get());
  if (!has_gpu || !picture || !gstcuda::takes(GST_VIDEO_INFO_FORMAT(&picture->info())))
    return system;
  Ref<GstCaps> cuda = in_memory(theirs.get(), true);
  const bool cuda_first =
      gst_caps_features_contains(gst_caps_get_features(theirs.get(), 0), gstcuda::caps_feature);
  Ref<GstCaps> offer = std::move(cuda_first ? cuda : system);
  gst_caps_append(offer.get(), (cuda_first ? system : cuda).release());
  return offer;
}

// The first of the offer that `pad`'s peer takes, or else with `prefers_cuda` the one in CUDA
// memory. Null if it takes none.
inline Ref<GstCaps> choose_caps(GstCaps* offer, GstPad* pad, bool prefers_cuda) {
  const Ref<GstCaps> taken(gst_pad_peer_query_caps(pad, offer));
  Ref<GstCaps> chosen;
  for (guint i = 0; i < gst_caps_get_size(offer); ++i) {
    Ref<GstCaps> candidate(gst_caps_copy_nth(offer, i));
    if (gst_caps_can_intersect(candidate.get(), taken.get()) &&
        (!chosen || (prefers_cuda && gstcuda::is_named_by(candidate.get()))))
      chosen = std::move(candidate);
  }
  return chosen;
}

}  // namespace cudaipc::gst
