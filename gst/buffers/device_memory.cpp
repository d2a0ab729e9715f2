// SPDX-License-Identifier: LGPL-2.1-or-later
#include "buffers/device_memory.h"

#include <cstring>
#include <mutex>

#include "common/report.h"

struct GstCUDAIpcAllocator {
  GstAllocator parent;
};

struct GstCUDAIpcAllocatorClass {
  GstAllocatorClass parent;
};

G_DEFINE_TYPE(GstCUDAIpcAllocator, gst_cudaipc_allocator, GST_TYPE_ALLOCATOR)

namespace cudaipc::gst {
namespace {

// What a memory and its sub-memories have in common.
struct Content {
  DeviceBytes bytes;
  // Guards `downloaded`, and the frame's work. No lock of the link is taken under it.
  std::mutex mutex;
  wire::Bytes downloaded;
};

struct DeviceMemory : GstMemory {
  std::shared_ptr<Content> content;
};

GstAllocator* allocator() {
  static GstAllocator* const instance = [] {
    gpointer made = g_object_new(gst_cudaipc_allocator_get_type(), nullptr);
    GST_OBJECT_FLAG_SET(made, GST_OBJECT_FLAG_MAY_BE_LEAKED);
    return GST_ALLOCATOR_CAST(gst_object_ref_sink(made));
  }();
  return instance;
}

GstMemory* make_memory(std::shared_ptr<Content> content, GstMemory* parent, gsize offset,
                       gsize size) {
  auto* memory = new DeviceMemory{{}, std::move(content)};
  gst_memory_init(memory, GST_MEMORY_FLAG_READONLY, allocator(), parent,
                  memory->content->bytes.size, 0, offset, size);
  return memory;
}

gpointer map(GstMemory* memory, gsize /*maxsize*/, GstMapFlags flags) {
  Content& content = *static_cast<DeviceMemory*>(memory)->content;
  DeviceBytes& bytes = content.bytes;
  // map_cuda is beyond the range of the enum, so C++ may not read it as one.
  int bits = 0;
  std::memcpy(&bits, &flags, sizeof bits);
  return guarded<gpointer>(nullptr, nullptr, [&] {
    const std::lock_guard lock(content.mutex);
    if (bits & map_cuda) {
      // Only from here on can there be GPU work that the release has to wait for.
      bytes.frame.work = Work::in_context();
      return bytes.data;
    }
    if (content.downloaded.empty()) {
      wire::Bytes host(bytes.size);
      bytes.device->copy(bytes.download
                             ? bytes.download(host.data())
                             : std::vector{Copy::bytes(host.data(), Backend::host, bytes.data,
                                                       Backend::cuda, bytes.size)});
      content.downloaded = std::move(host);
      ++*bytes.copies;
    }
    return content.downloaded.data();
  });
}

GstMemory* share(GstMemory* memory, gssize offset, gssize size) {
  return make_memory(static_cast<DeviceMemory*>(memory)->content,
                     memory->parent ? memory->parent : memory, memory->offset + offset,
                     size < 0 ? memory->size - offset : size);
}

}  // namespace

Ref<GstMemory> wrap_device_bytes(DeviceBytes bytes) {
  auto content = std::make_shared<Content>();
  content->bytes = std::move(bytes);
  const gsize size = content->bytes.size;
  return adopt(make_memory(std::move(content), nullptr, 0, size));
}

const DeviceBytes* device_bytes_of(GstMemory* memory) {
  return memory->allocator == allocator() ? &static_cast<DeviceMemory*>(memory)->content->bytes
                                          : nullptr;
}

Device* device_of(GstMemory* memory) {
  const DeviceBytes* bytes = device_bytes_of(memory);
  return bytes && bytes->data ? bytes->device.get() : nullptr;
}

}  // namespace cudaipc::gst

static void gst_cudaipc_allocator_class_init(GstCUDAIpcAllocatorClass* klass) {
  klass->parent.free = [](GstAllocator*, GstMemory* memory) {
    delete static_cast<cudaipc::gst::DeviceMemory*>(memory);
  };
}

static void gst_cudaipc_allocator_init(GstCUDAIpcAllocator* self) {
  self->parent.mem_type = "cudaipc.device";
  self->parent.mem_map = cudaipc::gst::map;
  self->parent.mem_unmap = [](GstMemory*) {};
  self->parent.mem_share = cudaipc::gst::share;
  GST_OBJECT_FLAG_SET(self, GST_ALLOCATOR_FLAG_CUSTOM_ALLOC);
}
