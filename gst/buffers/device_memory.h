// SPDX-License-Identifier: LGPL-2.1-or-later
// Read-only GstMemory for frames that are on a GPU but cannot be GstCudaMemory: opaque payloads,
// and video under system-memory caps.
//
// Mapping it with map_cuda gives the device pointer. An ordinary map downloads it, once.
#pragma once

#include <gst/gst.h>

#include <atomic>
#include <memory>
#include <vector>

#include "common/ref.h"
#include "consumer/consumer.h"

namespace cudaipc::gst {

// The value of gstreamer-cuda's GST_MAP_CUDA.
inline constexpr int map_cuda = GST_MAP_FLAG_LAST << 1;

using CopyCounter = std::shared_ptr<std::atomic<uint64_t>>;

struct DeviceBytes {
  std::shared_ptr<Device> device;
  Pointer data = nullptr;  // Null if the device's bytes are not laid out as a map shows them.
  uint64_t size = 0;
  // Given where a map's bytes go, the copies that fill them. If empty, they are `data` as it is.
  std::function<std::vector<Copy>(Pointer)> download;
  CopyCounter copies;

  // One of these keeps the bytes.
  Frame frame;
  std::shared_ptr<uint8_t> allocation;
};

Ref<GstMemory> wrap_device_bytes(DeviceBytes bytes);

// Null unless this is our memory and has a device pointer.
Device* device_of(GstMemory* memory);
// Null unless this is our memory.
const DeviceBytes* device_bytes_of(GstMemory* memory);

}  // namespace cudaipc::gst
