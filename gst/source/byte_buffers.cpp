// SPDX-License-Identifier: LGPL-2.1-or-later
#include "source/byte_buffers.h"

#include <array>

#include "buffers/slot_memory.h"

namespace cudaipc::gst {

[[gnu::hot]] Ref<GstBuffer> buffer_of(Ref<GstMemory> memory) {
  Ref<GstBuffer> buffer(gst_buffer_new());
  gst_buffer_append_memory(buffer.get(), memory.release());
  return buffer;
}

[[gnu::hot]] Ref<GstBuffer> ByteBuffers::in_place(Frame&& frame) const {
  if (device->location().backend == Backend::cuda) {
    return buffer_of(wrap_device_bytes({.device = device,
                                        .data = data,
                                        .size = size,
                                        .copies = downloads,
                                        .frame = std::move(frame)}));
  }
  Ref<GstMemory> memory(
      gst_memory_new_wrapped(GST_MEMORY_FLAG_READONLY, data, size, 0, size, nullptr, nullptr));
  attach_handle(memory.get(), std::move(frame), data);
  return buffer_of(std::move(memory));
}

Ref<GstBuffer> ByteBuffers::copy_on_host() const {
  return filled_buffer(size, [&](Pointer to) {
    device->copy(
        std::array{Copy::bytes(to, Backend::host, data, device->location().backend, size)});
  });
}

Ref<GstBuffer> ByteBuffers::copy() const {
  if (device->location().backend == Backend::host)
    return copy_on_host();
  const std::shared_ptr<uint8_t> made = device->allocate(size);
  device->copy(std::array{Copy::bytes(made.get(), Backend::cuda, data, Backend::cuda, size)});
  return buffer_of(wrap_device_bytes({.device = device,
                                      .data = made.get(),
                                      .size = size,
                                      .copies = downloads,
                                      .allocation = made}));
}

}  // namespace cudaipc::gst
