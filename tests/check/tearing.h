// SPDX-License-Identifier: LGPL-2.1-or-later
// GPU work that is slow enough to tear a frame wherever a fence is missing.
#pragma once

#include "buffers/device_memory.h"
#include "check/pipelines.h"
#include "memory/cuda/cuda.h"
#include "support/slow_stream.h"

namespace cudaipc::test {

// Of a frame that a reader may tear. It has no padding.
inline constexpr const char* unpadded_caps = "video/x-raw,format=RGBA,width=128,height=48";

inline std::span<uint8_t> device_bytes(GstBuffer* buffer, GstMapFlags access) {
  GstMapInfo map;
  CHECK(gst_buffer_map(buffer, &map, GstMapFlags(access | gst::map_cuda)));
  const std::span bytes(map.data, map.size);
  gst_buffer_unmap(buffer, &map);
  return bytes;
}

// Writes half a frame, dawdles, writes the rest, and pushes it without waiting.
inline bool writer_tears(Link& link, GstBuffer* buffer, SlowStream& stream) {
  const std::span bytes = device_bytes(buffer, GST_MAP_WRITE);
  stream.fill(bytes.data(), 0x11, bytes.size());
  stream.finish();
  stream.fill(bytes.data(), 0x22, bytes.size() / 2);
  stream.delay();
  stream.fill(bytes.data() + bytes.size() / 2, 0x22, bytes.size() / 2);
  link.sender.push(adopt(gst_buffer_ref(buffer)));
  return read_stamp(link.receiver.pull().get()) != 0x22222222U;
}

// Reads half a frame, dawdles, reads the rest, and drops the buffer without waiting. It works on
// the stream that `stream_for` gives, or else on a new one. The sender has unpadded_caps and a
// window of 1, and uploads in another context, so that its own fence cannot hide a missing one.
inline bool reader_tears(Sender& sender, Receiver& receiver, void* context,
                         const std::function<GpuStream(GstBuffer*)>& stream_for = nullptr) {
  const auto device = cuda::device_in(context);
  const size_t size = size_t{128} * 48 * 4;
  const std::shared_ptr<uint8_t> result = device->allocate(size);

  sender.push_stamps(0x11111111, 1);
  Ref<GstBuffer> buffer = receiver.pull();
  SlowStream stream(context, stream_for ? stream_for(buffer.get()) : nullptr);
  const std::span bytes = device_bytes(buffer.get(), GST_MAP_READ);
  stream.copy(result.get(), bytes.data(), size / 2);
  stream.delay();
  stream.copy(result.get() + size / 2, bytes.data() + size / 2, size / 2);
  buffer.reset();

  // The next frame goes into the same memory, the moment that is free.
  EVENTUALLY(sender.stat("sink", "held") == 0);
  sender.push_stamps(0x22222222, 1);
  receiver.pull();
  stream.finish();

  std::vector<uint8_t> seen(size);
  device->copy(
      std::array{Copy::bytes(seen.data(), Backend::host, result.get(), Backend::cuda, size)});
  return seen != std::vector<uint8_t>(size, 0x11);
}

}  // namespace cudaipc::test
