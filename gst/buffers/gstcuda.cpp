// SPDX-License-Identifier: LGPL-2.1-or-later
#include "buffers/gstcuda.h"

#include <gst/cuda/gstcuda.h>

#include <bit>
#include <map>
#include <mutex>

#include "common/report.h"
#include "wire/formats.h"

namespace cudaipc::gst::gstcuda {
namespace {

static_assert(need_upload_flag == GST_CUDA_MEMORY_TRANSFER_NEED_UPLOAD);

GstCudaContext* cast(GstObject* context) {
  return GST_CUDA_CONTEXT_CAST(context);
}

// GstCudaMemory has no share function, so taking a sub-buffer would crash. Flagging it NO_SHARE
// would mend that, but turn every gst_buffer_copy() into a copy of the pixels.
GstCudaAllocator* allocator() {
  static GstCudaAllocator* const instance = [] {
    gst_cuda_memory_init_once();
    gpointer made = gst_object_ref_sink(g_object_new(GST_TYPE_CUDA_ALLOCATOR, nullptr));
    GST_OBJECT_FLAG_SET(made, GST_OBJECT_FLAG_MAY_BE_LEAKED);
    GST_ALLOCATOR_CAST(made)->mem_share = gst_memory_copy;
    // GST_MAP_CUDA is beyond the range of GstMapFlags, so C++ may not read it as one.
    using Map = gpointer (*)(GstMemory*, gsize, int);
    static const auto map = std::bit_cast<Map>(GST_ALLOCATOR_CAST(made)->mem_map);
    const Map noting = [](GstMemory* memory, gsize size, int flags) {
      if (flags & GST_MAP_CUDA)
        note_cuda_map(memory);
      return map(memory, size, flags);
    };
    GST_ALLOCATOR_CAST(made)->mem_map = std::bit_cast<GstMemoryMapFunction>(noting);
    return GST_CUDA_ALLOCATOR_CAST(made);
  }();
  return instance;
}

GstMemory* make_memory(Pointer data, const GstVideoInfo& info, GstObject* context,
                       GstMiniObject* stream) {
  // Transfers move as many bytes a row as the first plane has, and at an odd width a plane of
  // interleaved chroma has more. Textures still need the true width.
  GstVideoInfo wide = info;
  if (info.finfo->w_sub[1] > 0 && info.finfo->n_planes < 3)
    wide.width = GST_ROUND_UP_2(info.width);
  // Without a notify function the memory would free the slot.
  GstMemory* memory = gst_cuda_allocator_alloc_wrapped(
      allocator(), cast(context), GST_CUDA_STREAM(stream), &wide,
      reinterpret_cast<CUdeviceptr>(data), nullptr, [](gpointer) {});
  if (memory)
    GST_CUDA_MEMORY_CAST(memory)->info = info;
  return memory;
}

}  // namespace

bool is_built_in() {
  return true;
}

bool takes(GstVideoFormat format) {
  const int since = wire::format_named(gst_video_format_to_string(format)).cuda_since;
  return since > 0 && since <= GST_VERSION_MINOR;
}

Context context_in(const GstContext* context) {
  GstCudaContext* found = nullptr;
  if (context && gst_context_has_context_type(context, context_type)) {
    gst_structure_get(gst_context_get_structure(context), context_type, GST_TYPE_CUDA_CONTEXT,
                      &found, nullptr);
  }
  return Context(GST_OBJECT_CAST(found));
}

Ref<GstContext> wrap_context(GstObject* context) {
  return adopt(gst_context_new_cuda_context(cast(context)));
}

// A context costs hundreds of megabytes, and the GPU switches between contexts slowly.
Context own_context(const cuda::Gpu& gpu) {
  static std::mutex mutex;  // Guards `shared`. No lock of ours is taken under it.
  static auto& shared = *new std::map<int, GWeakRef>;
  const std::lock_guard lock(mutex);
  GWeakRef& known = shared[gpu.ordinal];
  Context context(GST_OBJECT_CAST(g_weak_ref_get(&known)));
  if (!gst_cuda_load_library()) {
    throw Error(Errc::no_gpu,
                "gstreamer-cuda cannot load the NVIDIA driver's library, or misses a ",
                "function in it, which GST_DEBUG=cudaloader:3 names; update the driver");
  }
  if (context)
    return context;
  context.reset(GST_OBJECT_CAST(gst_cuda_context_new(static_cast<guint>(gpu.ordinal))));
  if (!context) {
    throw Error(Errc::gpu, "cannot create a CUDA context on GPU ", gpu.ordinal,
                "; the GPU may be out of memory, or this process out of file descriptors");
  }
  cuda::give_up_stack_reserve(gst_cuda_context_get_handle(cast(context.get())));
  g_weak_ref_set(&known, context.get());
  return context;
}

int ordinal_of(GstObject* context) {
  guint ordinal = 0;
  g_object_get(context, "cuda-device-id", &ordinal, nullptr);
  return static_cast<int>(ordinal);
}

std::shared_ptr<Device> device_for(GstObject* context) {
  return cuda::device_in(gst_cuda_context_get_handle(cast(context)),
                         {gst_object_ref(context), gst_object_unref});
}

GstObject* context_of(GstMemory* memory) {
  return gst_is_cuda_memory(memory) ? GST_OBJECT_CAST(GST_CUDA_MEMORY_CAST(memory)->context)
                                    : nullptr;
}

const GstVideoInfo* info_of(GstMemory* memory) {
  return gst_is_cuda_memory(memory) ? &GST_CUDA_MEMORY_CAST(memory)->info : nullptr;
}

GstMiniObject* stream_of(GstMemory* memory) {
  return gst_is_cuda_memory(memory)
             ? GST_MINI_OBJECT_CAST(gst_cuda_memory_get_stream(GST_CUDA_MEMORY_CAST(memory)))
             : nullptr;
}

GpuStream handle_of(GstMiniObject* stream) {
  return stream ? gst_cuda_stream_get_handle(GST_CUDA_STREAM(stream)) : nullptr;
}

[[gnu::hot]] Ref<GstMemory> wrap_slot(SlotHandle&& handle, Pointer data, const Picture& picture,
                                      const SizedLayout& slot, GstObject* context,
                                      GstMiniObject* stream) {
  const Loan* loan = std::get_if<Loan>(&handle);
  const bool is_writable = loan != nullptr;
  std::shared_ptr<void>& attachment =
      loan ? loan->attachment() : std::get<Frame>(handle).attachment();
  if (!attachment)
    attachment = std::make_shared<MemoryCache>();

  const MemoryCache::Shape shape{slot.layout, GST_VIDEO_INFO_FORMAT(&picture.info()), context,
                                 stream};
  const auto make = [&] {
    return make_memory(data, picture.info_for(slot.layout, slot.size), context, stream);
  };
  Ref<GstMemory> memory = static_cast<MemoryCache*>(attachment.get())
                              ->take(shape, std::move(handle), data, std::cref(make));
  // The staging copy from the object's last use shows another frame.
  GST_MINI_OBJECT_FLAGS(memory.get()) = GST_MINI_OBJECT_FLAG_LOCKABLE |
                                        guint{GST_CUDA_MEMORY_TRANSFER_NEED_DOWNLOAD} |
                                        (is_writable ? 0U : guint{GST_MEMORY_FLAG_READONLY});
  return memory;
}

GType pool_type() {
  return GST_TYPE_CUDA_BUFFER_POOL;
}

void set_pool_context(GstBufferPool* pool, GstObject* context) {
  GST_CUDA_BUFFER_POOL_CAST(pool)->context = cast(GST_OBJECT_CAST(gst_object_ref(context)));
}

Stream stream_in(GstStructure* config, GstObject* context) {
  Stream stream(GST_MINI_OBJECT_CAST(gst_buffer_pool_config_get_cuda_stream(config)));
  return stream && GST_CUDA_STREAM(stream.get())->context == cast(context) ? std::move(stream)
                                                                           : nullptr;
}

void name_stream(GstStructure* config, GstMiniObject* stream) {
  if (stream)
    gst_buffer_pool_config_set_cuda_stream(config, GST_CUDA_STREAM(stream));
}

void ensure_stream(Stream& stream, GstObject* context) {
  if (!stream || GST_CUDA_STREAM(stream.get())->context != cast(context))
    stream.reset(GST_MINI_OBJECT_CAST(gst_cuda_stream_new(cast(context))));
}

Ref<GstBufferPool> private_pool(GstObject* context, GstMiniObject* stream,
                                const GstVideoInfo& info) {
  gst_cuda_memory_init_once();
  Ref<GstBufferPool> pool(gst_cuda_buffer_pool_new(cast(context)));
  const Ref<GstCaps> caps(gst_video_info_to_caps(&info));
  GstStructure* config = gst_buffer_pool_get_config(pool.get());
  gst_buffer_pool_config_set_params(config, caps.get(), static_cast<guint>(info.size), 0, 0);
  name_stream(config, stream);
#if GST_CHECK_VERSION(1, 26, 0)
  gst_buffer_pool_config_set_cuda_stream_ordered_alloc(config, FALSE);
#endif
  if (!gst_buffer_pool_set_config(pool.get(), config) ||
      !gst_buffer_pool_set_active(pool.get(), TRUE))
    throw Error(Errc::no_memory, "out of GPU memory for a copy of the frame");
  return pool;
}

}  // namespace cudaipc::gst::gstcuda
