// SPDX-License-Identifier: LGPL-2.1-or-later
// What the elements before a pad do to the geometry of a picture. Few of them tell a meta before
// GStreamer 1.28, so this asks them.
#pragma once

#include <gst/gst.h>

#include "stream/lineage.h"

namespace cudaipc::gst {

struct Path : Reframing {
  wire::Size output;
  bool only_scales = true;  // No element turns, crops or pads it.
  bool may_change = false;  // An element has properties that do so with the same caps.
  // An element follows the orientation tag, which it may leave as it is.
  bool sets_upright = false;
};

// Back to the source, or to the first element that has several inputs.
Path path_to(GstPad* sink_pad);

// Keeps that from frame to frame. For the streaming thread.
class PathFinder {
 public:
  explicit PathFinder(GstPad* sink_pad) : pad_(sink_pad) {}

  void note_caps() { path_.reset(); }
  // `received` is the size of the frame at our source, if it comes from one.
  const Path& path_for(wire::Size received) {
    if (std::exchange(received_, received) != received || !path_ || path_->may_change)
      path_ = path_to(pad_);
    return *path_;
  }

 private:
  GstPad* pad_;
  wire::Size received_;
  std::optional<Path> path_;
};

// That of an image-orientation tag, if there is one.
std::optional<wire::Orientation> orientation_in(const GstTagList* tags);

}  // namespace cudaipc::gst
