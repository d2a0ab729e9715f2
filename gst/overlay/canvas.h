// SPDX-License-Identifier: LGPL-2.1-or-later
// The overlay's streaming thread: finds what there is to draw, and draws it on a copy of the
// buffer.
#pragma once

#include <gst/video/video.h>

#include "buffers/contexts.h"
#include "translate/omissions.h"
#include "translate/reframing.h"
#include "vision/overlay.h"

namespace cudaipc::gst {

class Canvas {
 public:
  // Thrown when the pool gives no buffer, as in a flush.
  struct NoBuffer {
    GstFlowReturn flow;
  };

  Canvas(GstPad* sink_pad, GstPad* source_pad);
  Canvas(const Canvas&) = delete;
  ~Canvas() { drop_pool(); }

  void set_caps(GstCaps* caps);
  void note_tags(GstEvent* event);
  void forget_tags();
  // Downstream's answer to the allocation query.
  void adapt_to(GstQuery* allocation);

  // Null if the buffer is to go on as it is.
  Ref<GstBuffer> draw(GstBuffer* buffer, std::span<const std::string> hidden_labels);

 private:
  void describe_picture();
  void work_in(GstObject* context);
  Ref<GstBuffer> new_buffer();
  bool try_pool(Ref<GstBufferPool> pool);
  void drop_pool();

  GstPad* source_pad_;
  GstPad* sink_pad_;
  PathFinder paths_;
  Omissions omissions_{[](const std::string&, Origin) {}};  // They concern only a sink.
  Ref<GstCaps> caps_;
  GstVideoInfo info_{};
  std::optional<wire::Orientation> orientation_;
  std::optional<FrameKind> kind_;
  bool feeds_nvenc_ = false;
  bool takes_video_meta_ = false;

  ElementDevice where_;
  std::optional<vision::Overlay> overlay_;
  Ref<GstBufferPool> proposed_;
  Ref<GstBufferPool> pool_;
};

}  // namespace cudaipc::gst
