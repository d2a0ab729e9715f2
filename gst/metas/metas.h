// SPDX-License-Identifier: LGPL-2.1-or-later
// A buffer's metas, into a frame message and out of it.
#pragma once

#include <gst/gst.h>

#include "metas/tensors.h"
#include "translate/omissions.h"
#include "translate/reframing.h"
#include "wire/messages.h"

namespace cudaipc::gst {

// The parts of a wire::Frame that become metas.
struct FrameMetas {
  std::vector<wire::Region> regions;
  wire::Bytes metas;
  BufferTensors tensors;
};

// Fills the frame's metas and regions. Its layout, if it has one, stands for the GstVideoMeta.
// Returns the buffer's tensors, which have no slots yet.
BufferTensors encode_metas(GstBuffer* buffer, wire::Frame& frame, const Path& path,
                           Omissions& omissions);

// The buffer already has its memory, against which layouts are checked.
void decode_metas(FrameMetas frame, GstBuffer* buffer, Omissions& omissions);

}  // namespace cudaipc::gst
