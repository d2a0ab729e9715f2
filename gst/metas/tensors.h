// SPDX-License-Identifier: LGPL-2.1-or-later
// A frame's tensors on a buffer. They are in a GstTensorMeta where GStreamer can describe them, and
// otherwise in a meta of ours, which only carries them to a sink.

#pragma once

#include <gst/gst.h>

#include <vector>

#include "common/ref.h"
#include "translate/omissions.h"
#include "wire/tensor.h"

namespace cudaipc::gst {

struct BufferTensor {
  wire::Tensor description;
  Ref<GstBuffer> data;
};

using BufferTensors = std::vector<BufferTensor>;

// For the sink.
bool holds_tensors(const GstMeta* meta);
void collect_tensors(GstMeta* meta, BufferTensors& tensors, Omissions& omissions);

// For the source, which first puts them all into our meta. The masks are then taken from there.
void carry_tensors(GstBuffer* buffer, BufferTensors tensors);
// Null if the buffer has no such meta.
BufferTensors* carried_tensors(GstBuffer* buffer);
// Moves those that GStreamer can describe to a GstTensorMeta.
void show_tensors(GstBuffer* buffer);

}  // namespace cudaipc::gst
