// SPDX-License-Identifier: LGPL-2.1-or-later
// All that the plugin asks of gstreamer-cuda, whose API is unstable and which not every build has.
// Without it, the functions that test for something say no, and the others are never reached.
#pragma once

#include <gst/video/video.h>

#include <memory>

#include "buffers/slot_memory.h"
#include "common/ref.h"
#include "memory/cuda/cuda.h"
#include "translate/picture.h"

namespace cudaipc::gst::gstcuda {

inline constexpr const char* caps_feature = "memory:CUDAMemory";
inline constexpr const char* context_type = "gst.cuda.context";
inline constexpr int need_upload_flag = GST_MEMORY_FLAG_LAST << 1;

// A GstCudaContext, and a GstCudaStream.
using Context = Ref<GstObject>;
using Stream = Ref<GstMiniObject>;

inline bool is_named_by(const GstCaps* caps) {
  return caps && gst_caps_features_contains(gst_caps_get_features(caps, 0), caps_feature);
}

bool is_built_in();
// Whether nvcodec's elements take this format as CUDA memory.
bool takes(GstVideoFormat format);

Context context_in(const GstContext* context);
Ref<GstContext> wrap_context(GstObject* context);
// The context that this process's elements share where their pipeline has none on that GPU.
Context own_context(const cuda::Gpu& gpu);
int ordinal_of(GstObject* context);
std::shared_ptr<Device> device_for(GstObject* context);

// Null unless it is GstCudaMemory.
GstObject* context_of(GstMemory* memory);
const GstVideoInfo* info_of(GstMemory* memory);
// Null also for memory on the default stream.
GstMiniObject* stream_of(GstMemory* memory);
// Null for null.
GpuStream handle_of(GstMiniObject* stream);

// Whether the CPU has written to this GstCudaMemory since it was last mapped for CUDA.
inline bool awaits_upload(GstMemory* memory) {
  return GST_MEMORY_FLAG_IS_SET(memory, need_upload_flag);
}

// The handle is a loan, which makes the memory writable, or a frame. The layout is the picture's
// slot_on() the GPU.
Ref<GstMemory> wrap_slot(SlotHandle&& handle, Pointer data, const Picture& picture,
                         const SizedLayout& slot, GstObject* context, GstMiniObject* stream);

// nvcodec's elements accept only a pool of this type that is in their context.
GType pool_type();
void set_pool_context(GstBufferPool* pool, GstObject* context);
// The stream that a pool's config names, unless that is of another context.
Stream stream_in(GstStructure* config, GstObject* context);
void name_stream(GstStructure* config, GstMiniObject* stream);
// Replaces the stream with a new one, unless it is one of this context.
void ensure_stream(Stream& stream, GstObject* context);

// An active pool of ordinary CUDA memory, which NVENC can register.
Ref<GstBufferPool> private_pool(GstObject* context, GstMiniObject* stream,
                                const GstVideoInfo& info);

}  // namespace cudaipc::gst::gstcuda
