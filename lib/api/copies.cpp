// SPDX-License-Identifier: LGPL-2.1-or-later
// Copying pixels into and out of frames.

#include "api/frame.h"

using namespace cudaipc;
using namespace cudaipc::api;

namespace {

Work work_on(cudaipc_stream stream) {
  if (value_of(stream) == no_stream)
    return {};
  return value_of(stream) == whole_context ? Work::in_context() : Work::on(stream);
}

Backend backend_from(cudaipc_backend backend, const char* name) {
  if (backend != CUDAIPC_BACKEND_HOST && backend != CUDAIPC_BACKEND_CUDA)
    throw Error(Errc::invalid, "'", name, "' is not CUDAIPC_BACKEND_HOST or CUDAIPC_BACKEND_CUDA");
  return backend == CUDAIPC_BACKEND_CUDA ? Backend::cuda : Backend::host;
}

// Takes the padding out of a picture's rows. Planes that make one array also have none between
// them.
void pack(wire::Frame& description, const cudaipc_frame& original) {
  description.layout.width = original.info.width;
  description.layout.height = original.info.height;
  for (size_t i = 0; i < description.layout.plane_count; ++i) {
    wire::Plane& plane = description.layout.plane.at(i);
    plane.row_bytes = static_cast<uint32_t>(row_bytes_of(original.info.planes[i]));
    plane.rows = static_cast<uint32_t>(original.info.planes[i].height);
  }
  description.size =
      description.layout.pack(1, original.kind->format.is_stack() ? 1 : wire::packet_alignment);
}

// Where the copy of a part goes. AUTO leaves it in its kind of memory.
const AppDevice& target_for(const cudaipc_frame& frame, cudaipc_backend own,
                            cudaipc_backend wanted) {
  const Backend backend = backend_from(wanted == CUDAIPC_BACKEND_AUTO ? own : wanted, "backend");
  if (backend == Backend::cuda && frame.worker().backend() == Backend::host)
    throw Error(Errc::invalid, "a frame in host memory can be copied only to host memory");
  return backend == Backend::cuda ? frame.worker() : app_device_on_host();
}

Copy tensor_copy(const cudaipc_tensor& to, const cudaipc_tensor& from) {
  return Copy::bytes(static_cast<Pointer>(to.data), backend_from(to.backend, "backend"),
                     static_cast<Pointer>(from.data), backend_from(from.backend, "backend"),
                     from.size);
}

}  // namespace

void api::copy_from(cudaipc_frame& frame, std::span<const Copy> copies) {
  // Work on a received frame only reads it.
  if (!frame.received)
    frame.worker().device->finish(frame.work());
  frame.worker().device->copy(copies);
  if (frame.copies_made)
    ++*frame.copies_made;
}

std::unique_ptr<cudaipc_frame> api::blank_copy_of(cudaipc_frame& frame, cudaipc_backend backend,
                                                  bool is_dense, std::vector<Copy>& of_tensors) {
  auto made =
      std::make_unique<cudaipc_frame>(target_for(frame, frame.info.backend, backend), frame.kind);
  made->lineage = frame.lineage;
  made->description = frame.description;
  if (is_dense && made->description.layout.plane_count > 0)
    pack(made->description, frame);
  else
    made->facts->visible = frame.facts->visible;
  const uint64_t size = made->description.size;
  const std::span tensors(frame.info.tensors, frame.info.tensor_count);
  for (const cudaipc_tensor& tensor : tensors) {
    const AppDevice& device = target_for(frame, tensor.backend, backend);
    made->place_tensor(made->private_bytes.emplace_back(device.allocate(tensor.size)).get(),
                       device);
  }
  made->describe(made->private_bytes.emplace_back(made->where.allocate(size)).get(),
                 frame.info.connection, frame.info.follows_gap);

  for (size_t i = 0; i < tensors.size(); ++i)
    of_tensors.push_back(tensor_copy(made->info.tensors[i], tensors[i]));
  return made;
}

std::unique_ptr<cudaipc_frame> api::copy_of(cudaipc_frame& frame, cudaipc_backend backend,
                                            bool is_dense) {
  std::vector<Copy> copies;
  std::unique_ptr<cudaipc_frame> made = blank_copy_of(frame, backend, is_dense, copies);
  const size_t planes = is_dense ? frame.description.layout.plane_count : 0;
  if (planes == 0)
    copies.push_back(Copy::bytes(made->data, made->where.backend(), frame.data,
                                 frame.where.backend(), frame.description.size));
  for (size_t i = 0; i < planes; ++i) {
    const cudaipc_plane& from = frame.info.planes[i];
    const cudaipc_plane& to = made->info.planes[i];
    copies.push_back({{static_cast<Pointer>(to.data), to.stride, made->where.backend()},
                      {static_cast<Pointer>(from.data), from.stride, frame.where.backend()},
                      row_bytes_of(from),
                      from.height});
  }
  copy_from(frame, copies);
  return made;
}

cudaipc_result cudaipc_frame_copy(cudaipc_frame* frame, cudaipc_backend backend,
                                  cudaipc_frame** copy) {
  return guarded([&] {
    required(copy, "copy") = nullptr;
    *copy = copy_of(usable(frame, "frame"), backend, false).release();
    return CUDAIPC_OK;
  });
}

cudaipc_result cudaipc_frame_copy_dense(cudaipc_frame* frame, cudaipc_backend backend,
                                        cudaipc_frame** copy) {
  return guarded([&] {
    required(copy, "copy") = nullptr;
    *copy = copy_of(usable(frame, "frame"), backend, true).release();
    return CUDAIPC_OK;
  });
}

cudaipc_result cudaipc_frame_copy_tensor(cudaipc_frame* frame, size_t index,
                                         cudaipc_backend backend, cudaipc_frame** copy) {
  return guarded([&] {
    required(copy, "copy") = nullptr;
    usable(frame, "frame");
    if (index >= frame->info.tensor_count)
      throw Error(Errc::invalid, "no tensor ", index, " in a frame of ", frame->info.tensor_count);
    const cudaipc_tensor& tensor = frame->info.tensors[index];
    const AppDevice& device = target_for(*frame, tensor.backend, backend);
    auto made = cudaipc_frame::of_tensor(device, frame->description.tensors[index]);
    copy_from(*frame, std::array{tensor_copy(made->info.tensors[0], tensor)});
    *copy = made.release();
    return CUDAIPC_OK;
  });
}

cudaipc_result cudaipc_frame_write(cudaipc_frame* frame, uint32_t plane, const void* data,
                                   size_t stride, cudaipc_backend memory, cudaipc_stream stream) {
  return guarded([&] {
    usable(frame, "frame");
    if (!frame->loan || frame->is_published)
      throw Error(Errc::invalid, "only a borrowed frame can be written, until it is published");
    if (plane >= frame->info.plane_count)
      throw Error(Errc::invalid, "no plane ", plane, " in a frame of ", frame->info.plane_count);
    const cudaipc_tensor* tensor = frame->info.tensor_count > 0 ? frame->info.tensors : nullptr;
    const cudaipc_plane to = tensor
                                 ? cudaipc_plane{tensor->data, tensor->size, tensor->size, 1, 1, 1}
                                 : frame->info.planes[plane];
    const Copy copy{{static_cast<Pointer>(to.data), to.stride, frame->where.backend()},
                    {&required(static_cast<Pointer>(const_cast<void*>(data)), "data"), stride,
                     backend_from(memory, "memory")},
                    row_bytes_of(to),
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
