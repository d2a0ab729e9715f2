// SPDX-License-Identifier: LGPL-2.1-or-later
// Which CUDA context an element works in, shared with its pipeline in GStreamer's usual way.
#pragma once

#include <gst/gst.h>

#include <algorithm>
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
inline gstcuda::Context context_of_peer(GstPad* pad) {
  const Ref<GstQuery> query(gst_query_new_context(gstcuda::context_type));
  GstContext* answer = nullptr;
  if (gst_pad_peer_query(pad, query.get()))
    gst_query_parse_context(query.get(), &answer);
  return gstcuda::context_in(answer);
}

class Contexts {
 public:
  explicit Contexts(GstElement* element) : element_(element) {}

  // For GstElement::set_context and the context query.
  void offer(const GstContext* context) { keep(gstcuda::context_in(context)); }
  bool answer(GstQuery* query) {
    const char* type = nullptr;
    if (!gst_query_parse_context_type(query, &type) || g_strcmp0(type, gstcuda::context_type) != 0)
      return false;
    const std::lock_guard lock(mutex_);
    GstObject* context = chosen_.context    ? chosen_.context
                         : offered_.empty() ? nullptr
                                            : offered_.front().get();
    if (context)
      gst_query_set_context(query, gstcuda::wrap_context(context).get());
    return context != nullptr;
  }

  // The pipeline's context on the chosen GPU, or else our own. An open choice takes the pipeline's
  // on any GPU. Asks the neighbours and the application through `pad`.
  ElementDevice choose(const cuda::GpuChoice& choice, GstPad* pad) {
    const cuda::Gpu chosen = cuda::choose_gpu(choice);
    const cuda::Gpu* gpu = choice.is_open() ? nullptr : &chosen;
    if (!gstcuda::is_built_in())
      return {cuda::primary_device(chosen)};

    // A context that the application set before the last forget() is still stored in the element.
    offer(adopt(gst_element_get_context(element_, gstcuda::context_type)).get());
    if (!find(gpu))
      keep(context_of_peer(pad));
    if (!find(gpu)) {
      gst_element_post_message(
          element_, gst_message_new_need_context(GST_OBJECT_CAST(element_), gstcuda::context_type));
    }

    gstcuda::Context context = find(gpu);
    if (!context) {
      context = gstcuda::own_context(chosen);
      // A pipeline that has a context on another GPU keeps that one.
      if (!find(nullptr)) {
        Ref<GstContext> wrapped = gstcuda::wrap_context(context.get());
        gst_element_set_context(element_, wrapped.get());
        gst_element_post_message(
            element_, gst_message_new_have_context(GST_OBJECT_CAST(element_), wrapped.release()));
      }
    }

    const std::lock_guard lock(mutex_);
    if (chosen_.context != context.get())
      chosen_ = {gstcuda::device_for(context.get()), context.get()};
    return chosen_;
  }

  void forget() {
    const std::lock_guard lock(mutex_);
    offered_.clear();
    chosen_ = {};
  }

 private:
  void keep(gstcuda::Context offered) {
    const std::lock_guard lock(mutex_);
    if (!offered)
      return;
    std::erase(offered_, offered);
    offered_.insert(offered_.begin(), std::move(offered));
  }

  gstcuda::Context find(const cuda::Gpu* gpu) {
    const std::lock_guard lock(mutex_);
    for (const gstcuda::Context& context : offered_) {
      if (!gpu || gstcuda::ordinal_of(context.get()) == gpu->ordinal)
        return gstcuda::Context(GST_OBJECT_CAST(gst_object_ref(context.get())));
    }
    return nullptr;
  }

  GstElement* element_;
  std::mutex mutex_;  // Guards what follows. No lock of ours is taken under it.
  std::vector<gstcuda::Context> offered_;  // The newest first.
  ElementDevice chosen_;
};

}  // namespace cudaipc::gst
