// SPDX-License-Identifier: LGPL-2.1-or-later
// Buffers for received bytes that are no GstCudaMemory: opaque payloads, tensors, and video under
// system-memory caps.

#pragma once

#include "buffers/device_memory.h"

namespace cudaipc::gst {

Ref<GstBuffer> buffer_of(Ref<GstMemory> memory);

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

  Ref<GstBuffer> in_place(Frame&& frame) const;
  Ref<GstBuffer> copy_on_host() const;
  // One of GPU memory stays there, so that an application gets a device pointer for every buffer.
  Ref<GstBuffer> copy() const;
};

}  // namespace cudaipc::gst
