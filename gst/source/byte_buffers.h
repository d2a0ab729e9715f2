// SPDX-License-Identifier: LGPL-2.1-or-later
// Buffers for received bytes that are no GstCudaMemory: opaque payloads, tensors, and video under
// system-memory caps.

#pragma once

#include <array>
#include "buffers/device_memory.h"
#include "buffers/slot_memory.h"

namespace cudaipc::gst {

[[gnu::hot]] inline Ref<GstBuffer> buffer_of(Ref<GstMemory> memory) {
  Ref<GstBuffer> buffer(gst_buffer_new());
  gst_buffer_append_memory(buffer.get(), memory.release());
  return buffer;
}

// A buffer of system memory, which fill() writes.
template <class Fill>
Ref<GstBuffer> filled_buffer(uint64_t size, const Fill& fill) {
  Ref<char> bytes(static_cast<char*>(g_try_malloc(size)));
  if (!bytes)
    throw Error(Errc::no_memory, "out of memory for a copy of ", size, " bytes");
  fill(reinterpret_cast<Pointer>(bytes.get()));
  return adopt(gst_buffer_new_wrapped(bytes.release(), size));
}

// Bytes of a frame. `size` is not 0.
struct ByteBuffers {
  const std::shared_ptr<Device>& device;
  Pointer data;
  uint64_t size;
  const CopyCounter& downloads;  // Of a buffer on the GPU, when it is mapped for the CPU.

  [[gnu::hot]] Ref<GstBuffer> in_place(Frame&& frame) const {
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

  Ref<GstBuffer> copy_on_host() const {
    return filled_buffer(size, [&](Pointer to) {
      device->copy(
          std::array{Copy::bytes(to, Backend::host, data, device->location().backend, size)});
    });
  }

  // One of GPU memory stays there, so that an application gets a device pointer for every buffer.
  Ref<GstBuffer> copy() const {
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
};

}  // namespace cudaipc::gst
