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
struct Place {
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

  // The pipeline's context on that GPU, or else our own. With no GPU named, the pipeline's context
  // on any, or else our own on the first. Asks the neighbours and the application through `pad`.
  Place choose(const std::optional<cuda::Gpu>& gpu, GstPad* pad);

  void forget();

 private:
  void keep(gstcuda::Context offered);
  gstcuda::Context find(const std::optional<cuda::Gpu>& gpu);

  GstElement* element_;
  std::mutex mutex_;                       // Guards offered_ and chosen_.
  std::vector<gstcuda::Context> offered_;  // The newest first.
  Place chosen_;
};

}  // namespace cudaipc::gst
