// SPDX-License-Identifier: LGPL-2.1-or-later
#include "source/buffer_importer.h"

#include <algorithm>
#include <cstring>

#include "buffers/slot_memory.h"
#include "metas/metas.h"
#include "slots/plane_copies.h"
#include "source/byte_buffers.h"
#include "wire/meta_records.h"

namespace cudaipc::gst {
namespace {

bool has_padding(const wire::Layout& layout, uint64_t size) {
  for (const wire::Plane& plane : layout.planes())
    size -= uint64_t{plane.row_bytes} * plane.rows;
  return size > 0;
}

std::vector<Ref<GstStructure>> configs_of_pools(GstQuery* allocation) {
  std::vector<Ref<GstStructure>> configs;
  for (guint i = 0; i < gst_query_get_n_allocation_pools(allocation); ++i) {
    GstBufferPool* proposed = nullptr;
    gst_query_parse_nth_allocation_pool(allocation, i, &proposed, nullptr, nullptr, nullptr);
    if (const Ref<GstBufferPool> pool{proposed})
      configs.emplace_back(gst_buffer_pool_get_config(pool.get()));
  }
  return configs;
}

}  // namespace

void BufferImporter::configure(const ElementDevice& where, const GstCaps* caps, bool is_for_nvenc) {
  drop_pool();
  is_for_nvenc_ = is_for_nvenc;
  where_ = where;
  tensor_devices_ = {};
  picture_ = Picture::from(caps);
  has_cuda_caps_ = gstcuda::is_named_by(caps);
  geometry_.reset();
  stream_.reset();
  fencing_.learn_streams();
}

void BufferImporter::adapt_to(GstQuery* allocation, GstPad* pad) {
  const std::vector<Ref<GstStructure>> configs = configs_of_pools(allocation);
  takes_video_meta_ = gst_query_find_allocation_meta(allocation, GST_VIDEO_META_API_TYPE, nullptr);
  if (!has_cuda_caps_)
    return;

  // nvcodec's elements work on the stream that their pool names, and not on that of their input.
  // So a stream of our own covers only an application, which knows that it has set fence=stream.
  stream_ = configs.empty() ? nullptr : gstcuda::stream_in(configs.front().get(), where_.context);
  if (!stream_ && fencing_.scope() == FenceScope::stream && !context_of_peer(pad)) {
    gstcuda::ensure_stream(own_stream_, where_.context);
    stream_.reset(own_stream_ ? gst_mini_object_ref(own_stream_.get()) : nullptr);
  }
}

// An unref does not mean that the GPU is done: cudaconvert queues its kernel, and drops its input
// without waiting.
[[gnu::hot]] Work BufferImporter::downstream_work() {
  if (stream_)
    return fencing_.work_on(stream_.get());
  fencing_.note_fallback(
      "the CUDA elements downstream name no stream, as happens behind a tee; give each branch a "
      "source of its own, or use fence=context");
  return Work::in_context();
}

// With fence=context, programs may count on memory that is on the default stream.
GstMiniObject* BufferImporter::memory_stream() const {
  return fencing_.scope() == FenceScope::stream ? stream_.get() : nullptr;
}

[[gnu::hot]] Ref<GstBuffer> BufferImporter::buffer_for(Frame&& frame, Omissions& omissions) {
  fencing_.report_collisions();
  // The frame goes into the buffer's memory before the metas can be added.
  FrameMetas extras{std::move(frame.description.regions), std::move(frame.description.metas)};
  const wire::Layout layout = frame.description.layout;
  const uint64_t size = frame.description.size;
  if (picture_ && size > 0 && (!geometry_ || geometry_->layout != layout)) {
    if (!picture_->is_covered_by(layout))
      throw Error(Errc::protocol, "a layout that does not match its caps");
    const Picture picture = picture_->resized(layout.width, layout.height);
    geometry_ = Geometry{layout, picture, picture.slot_on(*where_.device),
                         layout == picture_->default_layout()};
  }

  Pointer data = frame.import(*where_.device);
  // The last place in the window stays free, so frames go on coming whatever downstream holds.
  const bool wants_copy =
      mode_ == IoMode::copy || (mode_ == IoMode::automatic && frame.fills_window);
  if (wants_copy && (size > 0 || !frame.description.tensors.empty()))
    log_copy(frame,
             mode_ == IoMode::copy ? "io-mode=copy" : "downstream keeps the rest of the window");
  extras.tensors = tensors_of(frame, wants_copy);

  bool is_cropped = false;
  Ref<GstBuffer> buffer;
  if (size == 0) {
    buffer.reset(gst_buffer_new());
    *copies_ += wants_copy && !extras.tensors.empty() ? 1 : 0;
  } else if (!picture_) {
    buffer = plain_buffer(std::move(frame), data, wants_copy, false);
  } else if (has_cuda_caps_) {
    buffer = cuda_buffer(std::move(frame), data, wants_copy);
  } else if (takes_video_meta_ || (geometry_->is_default && size >= picture_->info().size)) {
    buffer = plain_buffer(std::move(frame), data, wants_copy, true);
    picture_->add_meta(buffer.get(), layout);
  } else {
    is_cropped = static_cast<int>(layout.width) != picture_->info().width ||
                 static_cast<int>(layout.height) != picture_->info().height;
    log_copy(frame, "downstream takes no GstVideoMeta, and the layout is not the default one");
    const auto [x, y, width, height] =
        wire::crop_in(extras.metas).value_or(std::array<uint32_t, 4>{});
    buffer = repacked_buffer(std::move(frame), data, picture_->cropped_from(layout, x, y));
  }

  decode_metas(std::move(extras), buffer.get(), omissions);
  if (GstVideoCropMeta* crop = is_cropped ? gst_buffer_get_video_crop_meta(buffer.get()) : nullptr)
    gst_buffer_remove_meta(buffer.get(), &crop->meta);
  return buffer;
}

[[gnu::hot]] BufferTensors BufferImporter::tensors_of(Frame& frame, bool wants_copy) {
  BufferTensors tensors;
  for (const wire::Tensor& tensor : frame.description.tensors) {
    const Location& location = frame.tensor_location(tensors.size());
    auto& [known, where] = tensor_devices_.at(static_cast<size_t>(location.backend));
    if (!where.device || known != location)
      where = where_.device->location() == location ? where_ : device_for_(location);
    known = location;
    // An empty one has a memory too, which says where it is. Its slot has at least a byte.
    const ByteBuffers bytes{where.device, frame.import_tensor(tensors.size(), *where.device),
                            std::max<uint64_t>(tensor.size(), 1), copies_};
    Ref<GstBuffer> data = wants_copy ? bytes.copy() : bytes.in_place(frame.share());
    gst_buffer_set_size(data.get(), static_cast<gssize>(tensor.size()));
    tensors.push_back({tensor, std::move(data)});
  }
  return tensors;
}

[[gnu::hot]] Ref<GstBuffer> BufferImporter::plain_buffer(Frame&& frame, Pointer data,
                                                         bool wants_copy, bool for_cpu) {
  const ByteBuffers bytes{where_.device, data, frame.description.size, copies_};
  if (wants_copy) {
    ++*copies_;
    return for_cpu ? bytes.copy_on_host() : bytes.copy();
  }
  if (backend() == Backend::cuda) {
    CUDAIPC_LOG(log_, debug, "frame ", frame.description.sequence,
                " is on the GPU and no GstCudaMemory, so a map for the CPU will download it");
  }
  frame.work = Work::none();
  return bytes.in_place(std::move(frame));
}

[[gnu::hot]] Ref<GstBuffer> BufferImporter::cuda_buffer(Frame&& frame, Pointer data,
                                                        bool wants_copy) {
  const auto& [layout, picture, slot, is_default] = *geometry_;
  // GstCudaMemory works only with gstreamer-cuda's own layout.
  const bool can_wrap = slot.layout == layout && slot.size <= frame.description.size;
  if (!can_wrap && mode_ == IoMode::import) {
    throw Error(Errc::format,
                "the producer's layout cannot be CUDA memory without a copy; use io-mode=auto");
  }
  const bool is_for_nvenc = is_for_nvenc_ && mode_ == IoMode::automatic;
  if (!wants_copy && (!can_wrap || is_for_nvenc))
    log_copy(frame, can_wrap ? "NVENC cannot read a pool" : "GstCudaMemory cannot have its layout");
  if (wants_copy || !can_wrap || is_for_nvenc)
    return copy_to_cuda(picture, data, layout);

  frame.work = downstream_work();
  Ref<GstBuffer> buffer = buffer_of(
      gstcuda::wrap_slot(std::move(frame), data, picture, slot, where_.context, memory_stream()));
  // A texture needs no map, and a stream's fence spoils no capture.
  if (fencing_.scope() == FenceScope::stream)
    note_cuda_map(gst_buffer_peek_memory(buffer.get(), 0));
  picture.add_meta(buffer.get(), layout);
  return buffer;
}

Ref<GstBuffer> BufferImporter::copy_to_cuda(const Picture& picture, Pointer data,
                                            const wire::Layout& layout) {
  if (!pool_ || pool_size_ != std::pair(layout.width, layout.height)) {
    drop_pool();
    pool_ = gstcuda::private_pool(where_.context, memory_stream(), picture.info());
    pool_size_ = {layout.width, layout.height};
  }
  GstBuffer* acquired = nullptr;
  gst_buffer_pool_acquire_buffer(pool_.get(), &acquired, nullptr);
  Ref<GstBuffer> buffer(acquired);
  GstMapInfo map;
  if (!buffer || !gst_buffer_map(buffer.get(), &map, GstMapFlags(GST_MAP_WRITE | map_cuda)))
    throw Error(Errc::no_memory, "out of GPU memory for a copy of the frame");
  Pointer to = map.data;
  gst_buffer_unmap(buffer.get(), &map);

  // Downstream may still be reading what this buffer held before.
  where_.device->finish(downstream_work());
  const GstVideoInfo* own = gstcuda::info_of(gst_buffer_peek_memory(buffer.get(), 0));
  where_.device->copy(plane_copies(to, Backend::cuda, picture.layout_with(own->offset, own->stride),
                                   data, Backend::cuda, layout));
  ++*copies_;
  return buffer;
}

// For a downstream that reads the default layout whatever the buffer says. With io-mode=import, the
// copy is put off until somebody maps the buffer.
Ref<GstBuffer> BufferImporter::repacked_buffer(Frame&& frame, Pointer data,
                                               const wire::Layout& layout) {
  const wire::Layout usual = picture_->default_layout();
  const uint64_t usual_size = picture_->info().size;
  const auto download = [=, from = backend()](Pointer to) {
    return plane_copies(to, Backend::host, usual, data, from, layout);
  };
  Ref<GstBuffer> buffer;
  if (mode_ == IoMode::import) {
    buffer = buffer_of(wrap_device_bytes({.device = where_.device,
                                          .size = usual_size,
                                          .download = download,
                                          .copies = copies_,
                                          .frame = std::move(frame)}));
  } else {
    buffer = filled_buffer(usual_size, [&](Pointer to) {
      if (has_padding(usual, usual_size))
        std::memset(to, 0, usual_size);
      where_.device->copy(download(to));
      ++*copies_;
    });
  }
  picture_->add_meta(buffer.get(), usual);
  return buffer;
}

void BufferImporter::log_copy(const Frame& frame, const char* why) const {
  CUDAIPC_LOG(log_, debug, "frame ", frame.description.sequence, " is copied: ", why);
}

void BufferImporter::drop_pool() {
  if (pool_)
    gst_buffer_pool_set_active(pool_.get(), FALSE);
  pool_.reset();
}

}  // namespace cudaipc::gst
