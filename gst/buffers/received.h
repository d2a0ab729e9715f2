// SPDX-License-Identifier: LGPL-2.1-or-later
// Finds the received frame that a buffer's bytes still lie in, so that a sink can forward them.

#pragma once

#include <gst/gst.h>

#include "consumer/frame.h"

namespace cudaipc::gst {

// Valid for as long as the buffer is. A source's memory is read-only, so whoever has changed the
// bytes has replaced it.
struct ReceivedPart {
  const Frame* frame = nullptr;  // Null if the buffer is not the start of one such memory.
  ForeignRef ref;
};

ReceivedPart received_part_of(GstBuffer* buffer);

}  // namespace cudaipc::gst
