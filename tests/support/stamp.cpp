// SPDX-License-Identifier: LGPL-2.1-or-later
#include "support/stamp.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <cwchar>

#include "buffers/device_memory.h"

namespace cudaipc::test {

std::string stamp_caps(int width, int height) {
  return cat("video/x-raw", has_cuda_memory() ? "(memory:CUDAMemory)" : "",
             ",format=RGBA,width=", width, ",height=", height);
}

bool is_on_device(GstMemory* memory) {
  return gst_memory_is_type(memory, "gst.cuda.memory") ||
         gst_memory_is_type(memory, "cudaipc.device");
}

void write_stamp(GstBuffer* buffer, uint32_t stamp) {
  GstMapInfo map;
  if (!gst_buffer_map(buffer, &map, GST_MAP_WRITE))
    g_error("cannot map a buffer to stamp it");
  // One call, where a sanitizer would check each step of a loop.
  std::wmemset(reinterpret_cast<wchar_t*>(map.data), static_cast<wchar_t>(stamp),
               map.size / sizeof stamp);
  gst_buffer_unmap(buffer, &map);
  GST_BUFFER_OFFSET_END(buffer) = stamp;
}

std::vector<uint8_t> bytes_of(GstBuffer* buffer) {
  std::vector<uint8_t> bytes(gst_buffer_get_size(buffer));
  uint8_t* to = bytes.data();
  for (guint i = 0; i < gst_buffer_n_memory(buffer); ++i) {
    GstMemory* memory = gst_buffer_peek_memory(buffer, i);
    GstMapInfo map;
    Device& device = Machine::get().device();
    if (is_on_device(memory) && device.location().backend == Backend::cuda &&
        gst_memory_map(memory, &map, GstMapFlags(GST_MAP_READ | gst::map_cuda)))
      device.copy(std::array{Copy::bytes(to, Backend::host, map.data, Backend::cuda, map.size)});
    else if (gst_memory_map(memory, &map, GST_MAP_READ))
      std::copy_n(map.data, map.size, to);
    else
      g_error("cannot map a buffer to read it");
    to += map.size;
    gst_memory_unmap(memory, &map);
  }
  return bytes;
}

std::optional<uint32_t> read_stamp(GstBuffer* buffer) {
  const std::vector<uint8_t> bytes = bytes_of(buffer);
  const GstVideoMeta* meta = gst_buffer_get_video_meta(buffer);
  if (!meta || bytes.empty())
    return std::nullopt;
  const uint8_t* first = bytes.data() + meta->offset[0];
  const size_t row_bytes = size_t{4} * meta->width;
  if (std::memcmp(first, first + 4, row_bytes - 4) != 0)
    return std::nullopt;
  for (size_t row = 1; row < meta->height; ++row) {
    if (std::memcmp(first, first + row * meta->stride[0], row_bytes) != 0)
      return std::nullopt;
  }
  uint32_t stamp = 0;
  std::memcpy(&stamp, first, sizeof stamp);
  return stamp;
}

}  // namespace cudaipc::test
