// SPDX-License-Identifier: LGPL-2.1-or-later
// Which CUDA context an element works in, shared with its pipeline in GStreamer's usual way.
#pragma once

#include <gst/gst.h>

#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "buffers/gstcuda.h"

namespace cudaipc::gst {

// Where an element keeps frames.
struct ElementDevice {
  std::shared_ptr<Device> device;
  // The GstCudaContext, which the device keeps alive. Null for host memory, and in a build without
  // gstreamer-cuda, where the device is in the GPU's primary context.
  GstObject* context = nullptr;
};

// The context that the elements beyond `pad` say they work in, if any.
gstcuda::Context context_of_peer(GstPad* pad);

class Contexts {
 public:
  explicit Contexts(GstElement* element) : element_(element) {}

  // For GstElement::set_context and the context query.
  void offer(const GstContext* context);
  bool answer(GstQuery* query);

  // The pipeline's context on the chosen GPU, or else our own. An open choice takes the pipeline's
  // on any GPU. Asks the neighbours and the application through `pad`.
  ElementDevice choose(const cuda::GpuChoice& choice, GstPad* pad);

  void forget();

 private:
  void keep(gstcuda::Context offered);
  gstcuda::Context find(const cuda::Gpu* gpu);

  GstElement* element_;
  std::mutex mutex_;  // Guards what follows. No lock of ours is taken under it.
  std::vector<gstcuda::Context> offered_;  // The newest first.
  ElementDevice chosen_;
};

}  // namespace cudaipc::gst
