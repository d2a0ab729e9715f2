// SPDX-License-Identifier: LGPL-2.1-or-later
// Turns received frames into buffers: in place where downstream can take them so, or else by a
// copy.
#pragma once

#include <gst/gst.h>

#include "buffers/contexts.h"
#include "buffers/device_memory.h"
#include "buffers/fencing.h"
#include "consumer/consumer.h"
#include "metas/tensors.h"
#include "stream/options.h"
#include "translate/omissions.h"

namespace cudaipc::gst {

// Used on the streaming thread only, unless noted.
class BufferImporter {
 public:
  using DeviceFor = std::function<ElementDevice(const Location&)>;

  BufferImporter(IoMode mode, Fencing fencing, DeviceFor device_for, CopyCounter copies, Log log)
      : mode_(mode),
        fencing_(std::move(fencing)),
        device_for_(std::move(device_for)),
        copies_(std::move(copies)),
        log_(std::move(log)) {}
  BufferImporter(const BufferImporter&) = delete;
  ~BufferImporter() { drop_pool(); }

  // `caps` are those negotiated, or null for a stream without.
  void configure(const ElementDevice& where, const GstCaps* caps, bool is_for_nvenc);
  // Learns from downstream's answer to the allocation query what it can take, and on which CUDA
  // stream it works. `pad` is the source's.
  void adapt_to(GstQuery* allocation, GstPad* pad);
  // Any thread. What adapt_to() has learnt may no longer hold, even for buffers that have left.
  void doubt_downstream() { fencing_.doubt_streams(); }

  // A buffer with the frame's bytes and metas.
  Ref<GstBuffer> buffer_for(Frame&& frame, Omissions& omissions);

 private:
  BufferTensors tensors_of(Frame& frame, bool wants_copy);
  // A copy `for_cpu` is in system memory.
  Ref<GstBuffer> plain_buffer(Frame&& frame, Pointer data, bool wants_copy, bool for_cpu);
  Ref<GstBuffer> cuda_buffer(Frame&& frame, Pointer data, bool wants_copy);
  Ref<GstBuffer> repacked_buffer(Frame&& frame, Pointer data, const wire::Layout& layout);
  Ref<GstBuffer> copy_to_cuda(const Picture& picture, Pointer data, const wire::Layout& layout);
  Work downstream_work();
  GstMiniObject* memory_stream() const;
  void log_copy(const Frame& frame, const char* why) const;
  void drop_pool();
  Backend backend() const { return where_.device->location().backend; }

  IoMode mode_;
  Fencing fencing_;
  DeviceFor device_for_;
  CopyCounter copies_;
  Log log_;
  ElementDevice where_;
  // Where the producer has tensors, and where we have those. By the former's backend.
  std::array<std::pair<Location, ElementDevice>, 2> tensor_devices_;
  std::optional<Picture> picture_;
  bool has_cuda_caps_ = false;
  bool takes_video_meta_ = false;
  bool is_for_nvenc_ = false;
  gstcuda::Stream stream_;      // That downstream works on. Null if that is not known.
  gstcuda::Stream own_stream_;  // For an application, which may keep it.
  // What follows from a frame's layout, worked out again only when that changes.
  struct Geometry {
    wire::Layout layout;
    Picture picture;  // Of the layout's size.
    SizedLayout slot;
    bool is_default;
  };
  std::optional<Geometry> geometry_;
  Ref<GstBufferPool> pool_;  // For copies to CUDA memory, of pictures of pool_size_.
  std::pair<uint32_t, uint32_t> pool_size_;
};

}  // namespace cudaipc::gst
