// SPDX-License-Identifier: LGPL-2.1-or-later
// Reading a buffer that is not one of our slots, wherever its memories are.
#pragma once

#include <gst/gst.h>

#include <deque>
#include <vector>

#include "buffers/contexts.h"
#include "buffers/device_memory.h"
#include "buffers/fencing.h"

namespace cudaipc::gst {

// Devices for the CUDA contexts that input comes from, kept because each has a stream.
class ForeignDevices {
 public:
  Device& in(GstObject* context, const ElementDevice& ours) {
    if (context == ours.context)
      return *ours.device;
    if (context != last_.context)
      last_ = {gstcuda::device_for(context), context};
    return *last_.device;
  }

 private:
  ElementDevice last_;
};

// Keeps what it maps mapped until it is destroyed.
class Input {
 public:
  Input(GstBuffer* buffer, const ElementDevice& target, ForeignDevices& devices, Fencing& fencing)
      : buffer_(buffer), target_(target), devices_(devices), fencing_(fencing) {}
  Input(const Input&) = delete;
  ~Input() {
    for (GstMapInfo& info : maps_) {
      GstMemory* memory = info.memory;
      gst_memory_unmap(memory, &info);
      gst_memory_unref(memory);
    }
  }

  // The copies that put the buffer's first `total` bytes at `to`, or its planes into `to_layout`.
  std::vector<Copy> copies(Pointer to, gsize total) {
    std::vector<Copy> all;
    gsize offset = 0;
    for (guint i = 0; i < gst_buffer_n_memory(buffer_); ++i) {
      const gsize size = std::min(gst_buffer_peek_memory(buffer_, i)->size, total - offset);
      if (size == 0)
        continue;
      const Rows from = map(offset, size);
      all.push_back(Copy::bytes(to + offset, target_.device->location().backend, from.data,
                                from.memory, size));
      offset += size;
    }
    return all;
  }

  std::vector<Copy> copies(Pointer to, const wire::Layout& to_layout, const wire::Layout& layout) {
    std::vector<Copy> all;
    for (size_t i = 0; i < layout.plane_count; ++i) {
      const wire::Plane& plane = layout.plane.at(i);
      const wire::Plane& target = to_layout.plane.at(i);
      Rows from = map(plane.offset, gsize{plane.stride} * (plane.rows - 1) + plane.row_bytes);
      from.stride = plane.stride;
      all.push_back({{to + target.offset, target.stride, target_.device->location().backend},
                     from,
                     std::min(plane.row_bytes, target.row_bytes),
                     plane.rows});
    }
    return all;
  }

 private:
  Rows map(gsize offset, gsize size) {
    guint index = 0;
    guint count = 0;
    gsize skip = 0;
    Ref<GstMemory> memory;
    // A range that spans several memories comes back merged.
    if (gst_buffer_find_memory(buffer_, offset, size, &index, &count, &skip))
      memory.reset(gst_buffer_get_memory_range(buffer_, index, static_cast<gint>(count)));
    if (!memory)
      throw Error(Errc::format, "a buffer is smaller than its layout");

    GstObject* context = gstcuda::context_of(memory.get());
    Device* device = context ? &devices_.in(context, target_) : device_of(memory.get());
    // Memory on another GPU goes through the host.
    const bool on_gpu = device && device->location() == target_.device->location();
    const Work work = context ? fencing_.work_on(gstcuda::stream_of(memory.get())) : Work();
    if (context && !on_gpu)
      device->finish(work);

    GstMapInfo info;
    if (!gst_memory_map(memory.get(), &info, GstMapFlags(GST_MAP_READ | (on_gpu ? map_cuda : 0))))
      throw Error(Errc::format, "cannot map a buffer of ", memory->allocator->mem_type, " memory");
    info.memory = memory.release();
    maps_.push_back(info);
    // After the map, which uploads what the CPU has written.
    if (context && on_gpu)
      device->finish(work);
    return {info.data + skip, 0, on_gpu ? Backend::cuda : Backend::host};
  }

  GstBuffer* buffer_;
  const ElementDevice& target_;
  ForeignDevices& devices_;
  Fencing& fencing_;
  std::deque<GstMapInfo> maps_;
};

}  // namespace cudaipc::gst
