// SPDX-License-Identifier: LGPL-2.1-or-later
#include "pixels.h"

#include <span>

#include "tensors.h"
#include "wire/formats.h"

namespace cudaipc::python {
namespace {

using namespace nb::literals;

Layout layout_of(const cudaipc_plane& plane, bool is_video) {
  const auto width = static_cast<int64_t>(plane.width);
  auto* data = static_cast<uint8_t*>(plane.data);
  if (!is_video)
    return {data, 1, {width}, {1}};
  const int64_t sample = plane.sample_bytes;
  return {data,
          plane.channels > 1 ? 3U : 2U,
          {static_cast<int64_t>(plane.height), width, plane.channels},
          {static_cast<int64_t>(plane.stride), sample * plane.channels, sample},
          sample};
}

// Planes that are alike and evenly spaced, as one array with the channels first.
Layout stack_of(const FrameState& frame) {
  const Layout first = layout_of(frame.info.planes[0], true);
  const int64_t step = static_cast<uint8_t*>(frame.info.planes[1].data) - first.data;
  bool is_even = step > 0 && wire::format_named(frame.format).is_stack();
  Layout expected = first;
  for (size_t i = 1; is_even && i < frame.info.plane_count; ++i) {
    expected.data += step;
    is_even = layout_of(frame.info.planes[i], true) == expected;
  }
  if (!is_even)
    fail(PyExc_BufferError, "this {!r} frame is not one array; use frame.planes",
         text_from(frame.format));
  return {first.data,
          3,
          {frame.info.plane_count, first.shape[0], first.shape[1]},
          {step, first.strides[0], first.strides[1]},
          first.sample_bytes};
}

template <auto numbers>
nb::tuple tuple_in(const Pixels& pixels) {
  const Layout layout = pixels.layout();
  return tuple_of(std::span(layout.*numbers).first(layout.dimensions));
}

DLDevice device_of(const FrameState& frame) {
  return frame.is_on_gpu() ? DLDevice{kDLCUDA, frame.info.device} : DLDevice{kDLCPU, 0};
}

nb::tuple pair_of(DLDevice device) {
  return nb::make_tuple(static_cast<int>(device.device_type), device.device_id);
}

// For the protocols in which the reader does not name its stream.
void record_likely_streams(Hold& hold, int device) {
  hold.record(legacy_stream);
  hold.record_current_streams(device);
}

void record_readers_stream(Hold& hold, nb::handle stream, int device) {
  const intptr_t handle = stream.is_none() ? 0 : whole_number<intptr_t>(stream, "stream");
  if (handle == no_stream)
    record_likely_streams(hold, device);
  else if (handle == 0 || handle == legacy_stream)
    hold.record(legacy_stream);
  else
    hold.record(call(package().with_owner, handle, device));
}

}  // namespace

FrameState::FrameState(SharedHold of_frame, bool writable)
    : hold(std::move(of_frame)),
      is_writable(writable),
      info(*cudaipc_frame_get_info(hold->frame)),
      format(info.format),
      caps(info.caps) {
  for (const cudaipc_region& region : std::span(info.regions, info.region_count))
    regions.push_back({region, region.label});
}

SharedHold FrameState::held() const {
  if (!hold)
    throw nb::value_error("the frame has been released or published");
  return hold;
}

std::shared_ptr<FrameState> FrameState::copy(cudaipc_backend backend, bool is_dense) const {
  const SharedHold original = held();
  auto made = std::make_shared<Hold>();
  const auto make = is_dense ? cudaipc_frame_copy_dense : cudaipc_frame_copy;
  check(without_gil([&] { return make(original->frame, backend, &made->frame); }));
  return std::make_shared<FrameState>(std::move(made), true);
}

Layout Pixels::layout() const {
  if (!plane_ && frame_->info.plane_count > 1)
    return stack_of(*frame_);
  return layout_of(frame_->info.planes[plane_.value_or(0)], !frame_->format.empty());
}

nb::object Pixels::to_dlpack(nb::handle stream, nb::handle max_version, nb::handle device,
                             nb::handle copy) const {
  const bool moves = !device.is_none() && !nb::tuple(device).equal(pair_of(device_of(*frame_)));
  if (moves && (copy.is(Py_False) || !nb::tuple(device).equal(pair_of({kDLCPU, 0}))))
    throw nb::buffer_error("a frame can leave its device only as a copy in host memory");
  const bool copies = moves || is_true(copy);
  const Pixels part(
      copies ? frame_->copy(moves ? CUDAIPC_BACKEND_HOST : CUDAIPC_BACKEND_AUTO, true) : frame_,
      plane_);

  const FrameState& frame = *part.frame_;
  const Layout layout = part.layout();
  SharedHold hold = frame.held();
  if (frame.is_on_gpu())
    record_readers_stream(*hold, stream, frame.info.device);
  const bool is_versioned = !max_version.is_none() && nb::cast<int>(max_version[0]) >= 1;
  return export_tensor(std::move(hold), layout, device_of(frame), is_versioned,
                       (frame.is_writable ? 0 : DLPACK_FLAG_BITMASK_READ_ONLY) |
                           (copies ? DLPACK_FLAG_BITMASK_IS_COPIED : 0));
}

nb::dict Pixels::interface(bool is_read_only) {
  const Layout array = layout();
  pin_ = frame_->held();
  nb::dict fields;
  fields["version"] = 3;
  fields["data"] = nb::make_tuple(reinterpret_cast<uintptr_t>(array.data), is_read_only);
  fields["shape"] = tuple_in<&Layout::shape>(*this);
  fields["strides"] = tuple_in<&Layout::strides>(*this);
  fields["typestr"] = array.sample_bytes == 1 ? "|u1" : "<u2";
  return fields;
}

void Pixels::bind(nb::module_& module) {
  nb::class_<Pixels>(module, "Pixels", nb::dynamic_attr(), nb::is_weak_referenceable())
      .def_prop_ro("shape", tuple_in<&Layout::shape>)
      .def_prop_ro("strides", tuple_in<&Layout::strides>, "In bytes.")
      .def("__dlpack_device__", [](const Pixels& self) { return pair_of(device_of(*self.frame_)); })
      .def("__dlpack__", &Pixels::to_dlpack, nb::kw_only(), "stream"_a = nb::none(),
           "max_version"_a = nb::none(), "dl_device"_a = nb::none(), "copy"_a = nb::none())
      .def_prop_ro(
          "__cuda_array_interface__",
          [](Pixels& self) {
            if (!self.frame_->is_on_gpu())
              throw nb::attribute_error("a frame in host memory has no __cuda_array_interface__");
            // PyTorch refuses an array that says it is read-only.
            nb::dict fields = self.interface(false);
            record_likely_streams(*self.pin_, self.frame_->info.device);
            return fields;
          })
      .def_prop_ro("__array_interface__",
                   [](Pixels& self) {
                     if (self.frame_->is_on_gpu())
                       throw nb::attribute_error("a frame on the GPU has no __array_interface__");
                     return self.interface(!self.frame_->is_writable);
                   })
      // NumPy comes here only for lack of an interface, and would otherwise wrap us as an object.
      .def("__array__",
           [](const Pixels&, const nb::args&, const nb::kwargs&) {
             throw nb::type_error("the frame is on the GPU; give NumPy frame.copy('host')");
           })
      // JAX asks for this first. Through the CUDA array interface it would keep no hold.
      .def_prop_ro("__jax_array__", [](const Pixels& self) {
        if (!self.frame_->is_on_gpu())
          throw nb::attribute_error("JAX reads a frame in host memory through NumPy");
        return nb::cpp_function([frame = self.frame_, plane = self.plane_] {
          return call(nb::module_::import_("jax.dlpack").attr("from_dlpack"),
                      Pixels(frame->copy(CUDAIPC_BACKEND_AUTO, true), plane));
        });
      });
}

}  // namespace cudaipc::python
