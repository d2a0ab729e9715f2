// SPDX-License-Identifier: LGPL-2.1-or-later
// Stands in for the bridge in a build without gstreamer-cuda.

#include "buffers/gstcuda.h"

namespace cudaipc::gst::gstcuda {
namespace {

[[noreturn]] void fail() {
  throw Error(Errc::invalid, "cudaipc was built without gstreamer-cuda");
}

}  // namespace

bool is_built_in() {
  return false;
}

bool takes(GstVideoFormat /*format*/) {
  return false;
}

Context context_in(const GstContext* /*context*/) {
  return nullptr;
}

GstObject* context_of(GstMemory* /*memory*/) {
  return nullptr;
}

const GstVideoInfo* info_of(GstMemory* /*memory*/) {
  return nullptr;
}

GstMiniObject* stream_of(GstMemory* /*memory*/) {
  return nullptr;
}

// NOLINTBEGIN(readability-named-parameter)
// clang-format off
Ref<GstContext> wrap_context(GstObject*) { fail(); }
Context own_context(const cuda::Gpu&) { fail(); }
int ordinal_of(GstObject*) { fail(); }
std::shared_ptr<Device> device_for(GstObject*) { fail(); }
GpuStream handle_of(GstMiniObject*) { fail(); }
Ref<GstMemory> wrap_slot(SlotHandle&&, Pointer, const Picture&, const SizedLayout&, GstObject*,
                         GstMiniObject*) { fail(); }
GType pool_type() { fail(); }
void set_pool_context(GstBufferPool*, GstObject*) { fail(); }
Stream stream_in(GstStructure*, GstObject*) { fail(); }
void name_stream(GstStructure*, GstMiniObject*) { fail(); }
void ensure_stream(Stream&, GstObject*) { fail(); }
Ref<GstBufferPool> private_pool(GstObject*, GstMiniObject*, const GstVideoInfo&) { fail(); }
// clang-format on
// NOLINTEND(readability-named-parameter)

}  // namespace cudaipc::gst::gstcuda
