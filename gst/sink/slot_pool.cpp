// SPDX-License-Identifier: LGPL-2.1-or-later
#include "sink/slot_pool.h"

#include <gst/base/gstbasesink.h>

#include <array>

#include "common/report.h"

namespace cudaipc::gst {
namespace {

class SlotPool {
 public:
  SlotPool(GstBufferPool* pool, GstElement* sink, std::shared_ptr<Arena> arena, ElementDevice where)
      : pool_(pool), sink_(sink), arena_(std::move(arena)), where_(std::move(where)) {}

  static GQuark quark() {
    static const GQuark quark = g_quark_from_static_string("cudaipc-slot-pool");
    return quark;
  }

  static SlotPool& of(GstBufferPool* pool) {
    return *static_cast<SlotPool*>(g_object_get_qdata(G_OBJECT(pool), quark()));
  }

  bool configure(GstStructure* config) {
    GstCaps* caps = nullptr;
    guint min = 0;
    guint max = 0;
    if (!gst_buffer_pool_config_get_params(config, &caps, nullptr, &min, &max) || !caps ||
        !gst_caps_is_fixed(caps))
      return false;
    picture_ = Picture::from(caps);
    if (!picture_)
      return false;
    slot_ = picture_->slot_on(*where_.device);
    if (where_.context) {
      stream_ = gstcuda::stream_in(config, where_.context);
      gstcuda::ensure_stream(stream_, where_.context);
      gstcuda::name_stream(config, stream_.get());
    }
    gst_buffer_pool_config_set_params(config, caps, static_cast<guint>(slot_.size), min, max);
    return true;
  }

  GstFlowReturn acquire(GstBuffer** buffer) noexcept try {
    if (GST_BUFFER_POOL_IS_FLUSHING(pool_))
      return GST_FLOW_FLUSHING;
    bool was_flushed = false;  // The flush may be over by the time the arena returns.
    Loan loan = arena_->acquire(slot_.size, Arena::Spare::keep, [this, &was_flushed] {
      was_flushed = is_flushing();
      return was_flushed;
    });
    if (!loan && (was_flushed || is_flushing()))
      return GST_FLOW_FLUSHING;
    Ref<GstMemory> memory = loan ? wrap(std::move(loan)) : nullptr;
    if (!memory) {
      throw Error(Errc::no_memory,
                  "out of memory for a frame, with all of it held by consumers; free some, or use "
                  "smaller windows");
    }
    *buffer = gst_buffer_new();
    gst_buffer_append_memory(*buffer, memory.release());
    picture_->add_meta(*buffer, slot_.layout);
    return GST_FLOW_OK;
  } catch (const std::exception& error) {
    post_error(sink_.get().get(), error);
    // Upstream answers with EOS, which consumers must not take for a clean end.
    arena_->fail(Error(Errc::system, error.what()));
    return GST_FLOW_ERROR;
  }

 private:
  // Filters and decoders pass a flush on without telling their pool. A stopped sink flushes too.
  bool is_flushing() {
    const Ref<GstElement> element = sink_.get();
    GstPad* pad = element ? GST_BASE_SINK_PAD(element.get()) : nullptr;
    return GST_BUFFER_POOL_IS_FLUSHING(pool_) || (pad && GST_PAD_IS_FLUSHING(pad));
  }

  Ref<GstMemory> wrap(Loan&& loan) {
    Pointer data = loan.data();
    if (where_.context) {
      // An element may drop the buffer while upstream's kernel is still writing it.
      loan.fence_if_dropped();
      return gstcuda::wrap_slot(std::move(loan), data, *picture_, slot_, where_.context,
                                stream_.get());
    }
    Ref<GstMemory> memory(
        gst_memory_new_wrapped({}, data, slot_.size, 0, slot_.size, nullptr, nullptr));
    attach_handle(memory.get(), std::move(loan), data);
    return memory;
  }

  GstBufferPool* pool_;  // Owns this.
  WeakRef<GstElement> sink_;
  std::shared_ptr<Arena> arena_;
  ElementDevice where_;
  std::optional<Picture> picture_;
  SizedLayout slot_{};
  gstcuda::Stream stream_;
};

void class_init(gpointer klass, gpointer /*data*/) {
  auto* pool_class = GST_BUFFER_POOL_CLASS(klass);
  pool_class->get_options = [](GstBufferPool*) {
    static std::array<const char*, 2> options{GST_BUFFER_POOL_OPTION_VIDEO_META, nullptr};
    return options.data();
  };
  // Past GstCudaBufferPool's, which would allocate memory of its own.
  pool_class->set_config = [](GstBufferPool* pool, GstStructure* config) -> gboolean {
    const auto* base = static_cast<GstBufferPoolClass*>(g_type_class_peek(GST_TYPE_BUFFER_POOL));
    return guarded(nullptr, false, [&] { return SlotPool::of(pool).configure(config); }) &&
           base->set_config(pool, config);
  };
  pool_class->start = pool_class->stop = [](GstBufferPool*) -> gboolean { return TRUE; };
  pool_class->acquire_buffer = [](GstBufferPool* pool, GstBuffer** buffer,
                                  GstBufferPoolAcquireParams*) {
    return SlotPool::of(pool).acquire(buffer);
  };
  pool_class->reset_buffer = [](GstBufferPool*, GstBuffer*) {};
  pool_class->release_buffer = [](GstBufferPool*, GstBuffer* buffer) { gst_buffer_unref(buffer); };
}

GType register_type(GType parent, const char* name) {
  GTypeQuery sizes;
  g_type_query(parent, &sizes);
  return g_type_register_static_simple(parent, name, sizes.class_size, class_init,
                                       sizes.instance_size, nullptr, {});
}

GType pool_gtype(const ElementDevice& where) {
  if (where.context) {
    static const GType type = register_type(gstcuda::pool_type(), "GstCUDAIpcCudaBufferPool");
    return type;
  }
  static const GType type = register_type(GST_TYPE_BUFFER_POOL, "GstCUDAIpcHostBufferPool");
  return type;
}

}  // namespace

Ref<GstBufferPool> make_slot_pool(GstElement* sink, std::shared_ptr<Arena> arena,
                                  const ElementDevice& where) {
  Ref<GstBufferPool> pool(
      GST_BUFFER_POOL_CAST(gst_object_ref_sink(g_object_new(pool_gtype(where), nullptr))));
  if (where.context)
    gstcuda::set_pool_context(pool.get(), where.context);
  g_object_set_qdata_full(G_OBJECT(pool.get()), SlotPool::quark(),
                          new SlotPool(pool.get(), sink, std::move(arena), where),
                          [](gpointer owned) { delete static_cast<SlotPool*>(owned); });
  return pool;
}

}  // namespace cudaipc::gst
