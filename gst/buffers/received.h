// SPDX-License-Identifier: LGPL-2.1-or-later
// Finds the received frame that a buffer's bytes still lie in, so that a sink can forward them.

#pragma once

#include <gst/gst.h>

#include "buffers/device_memory.h"
#include "buffers/slot_memory.h"
#include "consumer/frame.h"

namespace cudaipc::gst {

// Valid for as long as the buffer is. A source's memory is read-only, so whoever has changed the
// bytes has replaced it.
struct ReceivedPart {
  const Frame* frame = nullptr;  // Null if the buffer is not the start of one such memory.
  ForeignRef ref;
};

[[gnu::hot]] inline ReceivedPart received_part_of(GstBuffer* buffer) {
  GstMemory* memory =
      gst_buffer_n_memory(buffer) == 1 ? gst_buffer_peek_memory(buffer, 0) : nullptr;
  if (!memory || memory->offset != 0)
    return {};
  Received received = frame_of(memory->parent ? memory->parent : memory);
  if (const DeviceBytes* bytes = received.frame ? nullptr : device_bytes_of(memory))
    received = {&bytes->frame, bytes->data};
  if (!received.frame || !*received.frame)
    return {};
  const ForeignRef ref = received.frame->part_at(received.data, memory->size);
  return {ref ? received.frame : nullptr, ref};
}

}  // namespace cudaipc::gst
