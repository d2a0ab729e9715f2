// SPDX-License-Identifier: LGPL-2.1-or-later
// Describing, copying and releasing frames.

#include "api/frame.h"

#include <algorithm>
#include <cstdlib>

#include "api/formats.h"

using namespace cudaipc;
using namespace cudaipc::api;

namespace {

constexpr intptr_t no_stream = -1;
constexpr intptr_t whole_context = -2;
constexpr intptr_t per_thread_stream = 2;  // CU_STREAM_PER_THREAD.

intptr_t value_of(cudaipc_stream stream) {
  return reinterpret_cast<intptr_t>(stream);
}

Work work_on(cudaipc_stream stream) {
  if (value_of(stream) == no_stream)
    return {};
  return value_of(stream) == whole_context ? Work::in_context() : Work::on(stream);
}

int64_t time_of(uint64_t nanoseconds) {
  return nanoseconds > INT64_MAX ? CUDAIPC_NO_TIME : static_cast<int64_t>(nanoseconds);
}

template <class T>
void add_once(std::vector<T>& list, const T& item) {
  if (std::ranges::find(list, item) == list.end())
    list.push_back(item);
}

Backend backend_from(cudaipc_backend backend, const char* name) {
  if (backend != CUDAIPC_BACKEND_HOST && backend != CUDAIPC_BACKEND_CUDA)
    throw Error(Errc::invalid, "'", name, "' is not CUDAIPC_BACKEND_HOST or CUDAIPC_BACKEND_CUDA");
  return backend == CUDAIPC_BACKEND_CUDA ? Backend::cuda : Backend::host;
}

std::shared_ptr<uint8_t> host_bytes(uint64_t size) {
  constexpr uint64_t alignment = 256;  // What DLPack asks for.
  void* bytes = std::aligned_alloc(alignment, wire::round_up(size + 1, alignment));
  if (!bytes)
    throw std::bad_alloc();
  return {static_cast<Pointer>(bytes), std::free};
}

void destroy(std::unique_ptr<cudaipc_frame> frame) {
  if (frame->received) {
    frame->received.work = frame->work();
    return;
  }
  // The memory must be neither lent again nor freed under the application's kernels. If their
  // fence fails, they may still be running, and this is never deleted.
  auto* memory = new std::shared_ptr<void>(std::move(frame->private_bytes));
  if (frame->loan)
    *memory = std::move(frame->loan);
  after(*frame->where.device, frame->work(), [memory] { delete memory; });
}

}  // namespace

void cudaipc_frame::describe(Pointer pixels, uint64_t connection, bool follows_gap) {
  const wire::Layout& layout = description.layout;
  data = pixels;
  for (const wire::Region& r : description.regions)
    regions_.push_back({r.x, r.y, r.width, r.height, r.confidence, r.track, r.label.c_str()});

  info = {.struct_size = sizeof info,
          .backend = where.backend() == Backend::cuda ? CUDAIPC_BACKEND_CUDA : CUDAIPC_BACKEND_HOST,
          .device = where.ordinal,
          .format = stream->format.c_str(),
          .caps = stream->caps.c_str(),
          .width = layout.plane_count > 0 ? layout.width : stream->width,
          .height = layout.plane_count > 0 ? layout.height : stream->height,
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
          .region_count = regions_.size(),
          .regions = regions_.data()};
  for (size_t i = 0; i < layout.plane_count; ++i) {
    info.planes[i] = shape_of(format, layout, i);
    info.planes[i].data = data + layout.plane.at(i).offset;
  }
}

void cudaipc_frame::add_work(cudaipc_stream on) {
  if (where.backend() == Backend::host || value_of(on) == no_stream)
    return;
  const std::lock_guard lock(mutex_);
  if (value_of(on) == whole_context)
    work_.whole_context = true;
  else
    add_once(work_.streams, on);
  if (value_of(on) == per_thread_stream)
    add_once(per_thread_streams_, std::this_thread::get_id());
}

Work cudaipc_frame::work() {
  const std::lock_guard lock(mutex_);
  // Another thread's default stream has no name on this one.
  const auto is_foreign = [](std::thread::id id) { return id != std::this_thread::get_id(); };
  if (work_.whole_context || std::ranges::any_of(per_thread_streams_, is_foreign))
    return Work::in_context();
  return work_;
}

const cudaipc_frame_info* cudaipc_frame_get_info(const cudaipc_frame* frame) {
  return frame ? &frame->info : nullptr;
}

void cudaipc_frame_retain(cudaipc_frame* frame) {
  if (frame)
    ++frame->references;
}

void cudaipc_frame_release(cudaipc_frame* frame, cudaipc_stream stream) {
  if (!frame || !frame->fork_guard.is_this_process())
    return;
  guarded([&] {
    frame->add_work(stream);
    if (--frame->references == 0)
      destroy(std::unique_ptr<cudaipc_frame>(frame));
    return CUDAIPC_OK;
  });
}

cudaipc_result cudaipc_frame_copy(cudaipc_frame* frame, cudaipc_backend backend,
                                  cudaipc_frame** copy) {
  return guarded([&] {
    required(copy, "copy") = nullptr;
    required(frame, "frame").fork_guard.check();
    const AppDevice& from = frame->where;
    const Backend wanted =
        backend == CUDAIPC_BACKEND_AUTO ? from.backend() : backend_from(backend, "backend");
    if (wanted == Backend::cuda && from.backend() == Backend::host)
      throw Error(Errc::invalid, "a frame in host memory can be copied only to host memory");

    auto made = std::make_unique<cudaipc_frame>(
        wanted == Backend::cuda ? from : app_device_on_host(), frame->stream, frame->format);
    const uint64_t size = frame->description.size;
    made->private_bytes = wanted == Backend::cuda ? from.copies->take(size) : host_bytes(size);
    made->description = frame->description;
    made->describe(made->private_bytes.get(), frame->info.connection, frame->info.follows_gap);

    // Work on a received frame only reads it.
    if (!frame->received)
      from.device->finish(frame->work());
    const Copy all = Copy::bytes(made->data, wanted, frame->data, from.backend(), size);
    from.device->copy({&all, 1});
    if (frame->copies_made)
      ++*frame->copies_made;
    *copy = made.release();
    return CUDAIPC_OK;
  });
}

cudaipc_result cudaipc_frame_write(cudaipc_frame* frame, uint32_t plane, const void* data,
                                   size_t stride, cudaipc_backend memory, cudaipc_stream stream) {
  return guarded([&] {
    required(frame, "frame").fork_guard.check();
    if (!frame->loan || frame->is_published)
      throw Error(Errc::invalid, "only a borrowed frame can be written, until it is published");
    if (plane >= frame->info.plane_count)
      throw Error(Errc::invalid, "no plane ", plane, " in a frame of ", frame->info.plane_count);
    const cudaipc_plane& to = frame->info.planes[plane];
    const Copy copy{{static_cast<Pointer>(to.data), to.stride, frame->where.backend()},
                    {&required(static_cast<Pointer>(const_cast<void*>(data)), "data"), stride,
                     backend_from(memory, "memory")},
                    to.width * to.channels * to.sample_bytes,
                    to.height};
    if (copy.rows > 1 && stride < copy.row_bytes)
      throw Error(Errc::invalid, "a stride of ", stride, " for rows of ", copy.row_bytes, " bytes");

    frame->was_copied_in = true;
    const Work work = work_on(stream);
    const bool from_gpu = copy.from.memory == Backend::cuda;
    const bool to_gpu = copy.to.memory == Backend::cuda;
    if (from_gpu && to_gpu && !work.streams.empty()) {
      frame->add_work(stream);
      frame->where.device->copy_on(stream, {&copy, 1});
      return CUDAIPC_OK;
    }
    const auto device = from_gpu && !to_gpu ? app_device_on_gpu(-1).device : frame->where.device;
    device->finish(work);
    device->copy({&copy, 1});
    return CUDAIPC_OK;
  });
}
