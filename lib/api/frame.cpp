// SPDX-License-Identifier: LGPL-2.1-or-later
// Describing and releasing frames.

#include "api/frame.h"

#include <algorithm>

using namespace cudaipc;
using namespace cudaipc::api;

namespace {

constexpr intptr_t per_thread_stream = 2;  // CU_STREAM_PER_THREAD.

template <class T>
void add_once(std::vector<T>& list, const T& item) {
  if (std::ranges::find(list, item) == list.end())
    list.push_back(item);
}

// The visible part of a plane. Rows of bytes, if the format is unknown or is not what the layout
// holds.
cudaipc_plane plane_of(const wire::Format& format, const wire::Plane& plane, size_t index,
                       const vision::Box& visible, Pointer data) {
  const wire::PlaneFormat& part = format.planes.at(index);
  const uint64_t group = uint64_t{part.channels} * format.sample_bytes;
  const uint64_t left = visible.x / part.columns_shared;
  const uint64_t top = visible.y / part.rows_shared;
  const uint64_t width = part.width(visible.width);
  if (group * width == 0 || (left + width) * group > plane.row_bytes || top >= plane.rows ||
      (plane.offset | plane.stride) % format.sample_bytes != 0)
    return {data + plane.offset, plane.stride, plane.row_bytes, plane.rows, 1, 1};
  return {
      data + plane.offset + top * plane.stride + left * group, plane.stride,  width,
      std::min(part.height(visible.height), plane.rows - top), part.channels, format.sample_bytes};
}

void destroy(std::unique_ptr<cudaipc_frame> frame) {
  if (frame->received) {
    frame->received.work = frame->work();
    return;
  }
  // The memory must be neither lent again nor freed under the application's kernels. If their
  // fence fails, they may still be running, and this is never deleted.
  auto* memory = new std::pair(std::move(frame->private_bytes), std::move(frame->loan));
  after(*frame->worker().device, frame->work(), [memory] { delete memory; });
}

}  // namespace

std::unique_ptr<cudaipc_frame> cudaipc_frame::of_tensor(const AppDevice& device,
                                                        wire::Tensor tensor, Pointer bytes) {
  auto frame = std::make_unique<cudaipc_frame>(device, FrameKind::of_tensors());
  if (!bytes)
    bytes = frame->private_bytes.emplace_back(device.allocate(tensor.size())).get();
  frame->description.tensors.push_back(std::move(tensor));
  frame->place_tensor(bytes, device);
  frame->describe(nullptr);
  return frame;
}

void cudaipc_frame::place_tensor(Pointer bytes, const AppDevice& device) {
  const wire::Tensor& tensor = description.tensors.at(facts->tensors.size());
  cudaipc_tensor placed{.name = tensor.name.c_str(),
                        .data = bytes,
                        .size = tensor.size(),
                        .backend = backend_of(device),
                        .device = device.ordinal,
                        .type = {tensor.type.code, tensor.type.bits, tensor.type.lanes},
                        .dimensions = static_cast<uint32_t>(tensor.shape.size()),
                        .column_major = tensor.is_column_major};
  std::ranges::copy(tensor.shape, placed.shape);
  facts->tensors.push_back(placed);
  if (device.backend() == Backend::cuda && worker().backend() == Backend::host)
    tensors_gpu_ = device;
}

[[gnu::hot]] void cudaipc_frame::describe(Pointer pixels, uint64_t connection, bool follows_gap) {
  const wire::Stream* stream = &kind->stream;
  const wire::Layout& layout = description.layout;
  data = pixels;
  vision::Box& visible = facts->visible;
  if (visible.is_empty())
    visible = {0, 0, layout.plane_count > 0 ? layout.width : stream->width,
               layout.plane_count > 0 ? layout.height : stream->height};

  const auto [wide, high] = stream->shown_pixel_aspect();
  facts->regions.reserve(description.regions.size());
  for (const wire::Region& r : description.regions)
    facts->regions.push_back({r.x, r.y, r.width, r.height, r.confidence, r.track, r.label.c_str()});

  info = {.struct_size = sizeof info,
          .backend = backend_of(where),
          .device = where.ordinal,
          .format = stream->format.c_str(),
          .caps = stream->caps.c_str(),
          .width = static_cast<uint32_t>(visible.width),
          .height = static_cast<uint32_t>(visible.height),
          .rate_numerator = stream->rate_numerator,
          .rate_denominator = stream->rate_denominator,
          .plane_count = std::max<uint32_t>(layout.plane_count, 1),
          .planes = {{data, description.size, description.size, 1, 1, 1}},
          .connection = connection,
          .sequence = description.sequence,
          .pts = time_of(description.pts),
          .dts = time_of(description.dts),
          .duration = time_of(description.duration),
          .clock_time = description.clock_time,
          .follows_gap = follows_gap,
          .region_count = facts->regions.size(),
          .regions = facts->regions.data(),
          .keyframe = !description.dependent,
          .colorimetry = kind->colorimetry.c_str(),
          .tensor_count = facts->tensors.size(),
          .tensors = facts->tensors.data(),
          .origin = {description.origin.stream, description.origin.frame},
          .orientation = wire::orientation_names.at(static_cast<size_t>(stream->orientation)),
          .pixel_aspect_numerator = wide,
          .pixel_aspect_denominator = high};
  for (size_t i = 0; i < layout.plane_count; ++i)
    info.planes[i] = plane_of(kind->format, layout.plane.at(i), i, visible, data);
}

[[gnu::hot]] void cudaipc_frame::add_work(cudaipc_stream on) {
  if (worker().backend() == Backend::host || value_of(on) == no_stream)
    return;
  const std::lock_guard lock(mutex_);
  if (value_of(on) == whole_context)
    work_.whole_context = true;
  else
    add_once(work_.streams, on);
  if (value_of(on) == per_thread_stream)
    add_once(per_thread_streams_, std::this_thread::get_id());
}

[[gnu::hot]] Work cudaipc_frame::work() {
  const std::lock_guard lock(mutex_);
  if (work_.whole_context)
    return {.whole_context = true};
  // Another thread's default stream has no name on this one, but the legacy stream follows them
  // all. A fence of the context would too, and would spoil any graph capture.
  const auto is_foreign = [](std::thread::id id) { return id != std::this_thread::get_id(); };
  if (std::ranges::any_of(per_thread_streams_, is_foreign))
    add_once(work_.streams, GpuStream());
  return work_;
}

const cudaipc_frame_info* cudaipc_frame_get_info(const cudaipc_frame* frame) {
  return frame ? &frame->info : nullptr;
}

[[gnu::hot]] void cudaipc_frame_retain(cudaipc_frame* frame) {
  if (frame)
    ++frame->references;
}

[[gnu::hot]] void cudaipc_frame_release(cudaipc_frame* frame, cudaipc_stream stream) {
  if (!frame || !frame->fork_guard.is_this_process())
    return;
  guarded([&] {
    frame->add_work(stream);
    if (--frame->references == 0)
      destroy(std::unique_ptr<cudaipc_frame>(frame));
    return CUDAIPC_OK;
  });
}

cudaipc_result cudaipc_frame_call_when_done(cudaipc_frame* frame, void (*done)(void*), void* data) {
  return guarded([&] {
    usable(frame, "frame");
    after(*frame->worker().device, frame->work(), std::bind_front(&required(done, "done"), data));
    return CUDAIPC_OK;
  });
}
