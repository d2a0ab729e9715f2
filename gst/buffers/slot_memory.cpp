// SPDX-License-Identifier: LGPL-2.1-or-later
#include "buffers/slot_memory.h"
#include <atomic>

namespace cudaipc::gst {
namespace {

struct Tag {
  SlotHandle handle;
  Pointer data = nullptr;
  MemoryCache* cache = nullptr;  // Alive for as long as the handle is.
  MemoryCache::Shape shape;
  bool was_mapped = false;  // Atomic.
};

GQuark tag_quark() {
  static const GQuark quark = g_quark_from_static_string("cudaipc-slot-handle");
  return quark;
}

Tag* tag_of(GstMemory* memory) {
  return static_cast<Tag*>(gst_mini_object_get_qdata(GST_MINI_OBJECT_CAST(memory), tag_quark()));
}

void set_tag(GstMemory* memory, Tag&& tag) {
  gst_mini_object_set_qdata(GST_MINI_OBJECT_CAST(memory), tag_quark(), new Tag(std::move(tag)),
                            [](gpointer owned) { delete static_cast<Tag*>(owned); });
}

void discard(GstMemory* memory) {
  GST_MINI_OBJECT_CAST(memory)->dispose = nullptr;
  gst_memory_unref(memory);
}

}  // namespace

[[gnu::hot]] void attach_handle(GstMemory* memory, SlotHandle&& handle, Pointer data) {
  set_tag(memory, {std::move(handle), data});
}

[[gnu::hot]] Received frame_of(GstMemory* memory) {
  const Tag* tag = tag_of(memory);
  return tag ? Received{std::get_if<Frame>(&tag->handle), tag->data} : Received{};
}

[[gnu::hot]] const Loan* loan_of(GstMemory* memory) {
  const Tag* tag = tag_of(memory);
  return tag ? std::get_if<Loan>(&tag->handle) : nullptr;
}

[[gnu::hot]] void note_cuda_map(GstMemory* memory) {
  if (Tag* tag = tag_of(memory))
    std::atomic_ref(tag->was_mapped).store(true);
}

[[gnu::hot]] bool was_mapped_for_cuda(GstMemory* memory) {
  return std::atomic_ref(tag_of(memory)->was_mapped).load();
}

MemoryCache::~MemoryCache() {
  for (GstMemory* memory : idle_)
    discard(memory);
}

[[gnu::hot]] Ref<GstMemory> MemoryCache::take(const Shape& shape, SlotHandle&& handle, Pointer data,
                                              const std::function<GstMemory*()>& make) {
  for (;;) {
    std::unique_lock lock(mutex_);
    if (idle_.empty())
      break;
    GstMemory* memory = idle_.back();
    idle_.pop_back();
    lock.unlock();

    if (Tag* tag = tag_of(memory); tag->shape == shape) {
      tag->handle = std::move(handle);
      tag->was_mapped = false;
      memory->offset = 0;
      memory->size = memory->maxsize;
      return adopt(memory);
    }
    discard(memory);
  }

  Ref<GstMemory> memory(make());
  if (!memory)
    throw Error(Errc::gpu, "cannot wrap a slot as GstMemory");
  set_tag(memory.get(), {std::move(handle), data, this, shape});
  GST_MINI_OBJECT_CAST(memory.get())->dispose = come_back;
  return memory;
}

[[gnu::hot]] gboolean MemoryCache::come_back(GstMiniObject* object) {
  auto* memory = GST_MEMORY_CAST(object);
  Tag& tag = *tag_of(memory);
  if (Frame* frame = std::get_if<Frame>(&tag.handle); frame && !was_mapped_for_cuda(memory))
    frame->work = Work::none();
  // Ends last: with it may go the slot, this cache, and the memory itself.
  const SlotHandle handle = std::move(tag.handle);
  const std::lock_guard lock(tag.cache->mutex_);
  tag.cache->idle_.push_back(gst_memory_ref(memory));
  return FALSE;
}

}  // namespace cudaipc::gst
