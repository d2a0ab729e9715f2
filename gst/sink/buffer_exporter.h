// SPDX-License-Identifier: LGPL-2.1-or-later
// Gets the sink's buffers into slots: by lending the slots to upstream, or else by one copy.
#pragma once

#include <gst/gst.h>

#include "buffers/contexts.h"
#include "buffers/fencing.h"
#include "buffers/received.h"
#include "common/properties.h"
#include "metas/tensors.h"
#include "producer/arena_cache.h"
#include "producer/producer.h"
#include "sink/input.h"
#include "stream/frame_parts.h"
#include "translate/omissions.h"

namespace cudaipc::gst {

// Used on the streaming thread only.
class BufferExporter {
 public:
  // With `cuda`, throws at once if there is no GPU.
  BufferExporter(GstPad* pad, Contexts& contexts, Omissions& omissions, BackendChoice backend,
                 int device_id, Fencing fencing);

  // `caps` is null for a stream that has none.
  wire::Stream set_caps(Producer& producer, const GstCaps* caps);
  bool has_stream() const { return arena_ != nullptr; }
  void propose(Producer& producer, GstQuery* allocation);

  // Fills in the frame's size and layout as they are in the buffer.
  void describe(GstBuffer* buffer, wire::Frame& frame);
  // Nothing unless the buffer is a received frame in the stream's memory, which can be forwarded.
  ReceivedPart received_part(GstBuffer* buffer) const;
  // Null if the buffer is a slot that can be published as it is.
  const char* reason_to_copy(const Producer& producer, GstBuffer* buffer) const;
  // The loan of such a buffer, which is read-only from now on.
  const Loan& seal(GstBuffer* buffer) const;
  // The GPU work that may still be writing such a buffer.
  Work work_on(GstBuffer* buffer);
  // Copies the buffer to a slot, and corrects the frame. See Arena::acquire() for when there is
  // none.
  Loan copy(GstBuffer* buffer, wire::Frame& frame, const std::function<bool()>& give_up);

  // Adds those tensors that `parts` lacks. Those that came with a forwarded frame stay where they
  // are, and the others are copied. False if there is no slot for one; it may then be called again.
  bool place_tensors(const BufferTensors& tensors, FrameParts& parts, Producer& producer,
                     const Arena::GiveUp& give_up);

 private:
  ElementDevice device_for(const GstCaps* caps);
  const ElementDevice& gpu_device();
  std::shared_ptr<Arena> arena_for(Producer& producer, const ElementDevice& where,
                                   const std::optional<Picture>& picture);

  GstPad* pad_;
  Contexts& contexts_;
  Omissions& omissions_;
  BackendChoice backend_;
  int device_id_;
  Fencing fencing_;
  const ElementDevice host_;
  std::optional<ElementDevice> gpu_;  // The host, once `automatic` has found no GPU.
  ForeignDevices foreign_devices_;
  // Of every pool that we propose. cudaconvert moves to its new pool's stream without a word to a
  // cudaipcsrc before it, which would go on waiting for the old one.
  gstcuda::Stream pool_stream_;

  ElementDevice where_;
  std::optional<Picture> picture_;
  wire::Layout last_layout_;  // Of the last buffer with a GstVideoMeta.
  std::shared_ptr<Arena> arena_;
  // The allocation query may come before the caps event or after it, and both need one arena.
  ArenaCache arenas_;
};

// Whether the sink can read the memory that these features name.
bool takes_features(const GstCapsFeatures* features);

}  // namespace cudaipc::gst
