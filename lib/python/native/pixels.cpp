// SPDX-License-Identifier: LGPL-2.1-or-later
#include "pixels.h"

#include <span>

#include "api/frame.h"
#include "tensors.h"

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
          {static_cast<int64_t>(plane.stride) / sample, plane.channels, 1},
          {.bits = static_cast<uint8_t>(8 * sample)}};
}

Layout layout_of(const cudaipc_tensor& tensor) {
  Layout layout{.data = static_cast<uint8_t*>(tensor.data),
                .dimensions = tensor.dimensions,
                .type = {tensor.type.code, tensor.type.bits, tensor.type.lanes}};
  int64_t stride = 1;
  for (size_t i = tensor.dimensions; i-- > 0;) {
    layout.shape.at(i) = tensor.shape[i];
    layout.strides.at(i) = stride;
    stride *= std::max<int64_t>(tensor.shape[i], 1);
  }
  return layout;
}

// Planes that are alike and evenly spaced, as one array with the channels first.
Layout stack_of(const FrameState& frame) {
  const Layout first = layout_of(frame.info.planes[0], true);
  const int64_t step = static_cast<uint8_t*>(frame.info.planes[1].data) - first.data;
  bool is_even = step > 0 && frame.kind->format.is_stack();
  Layout expected = first;
  for (size_t i = 1; is_even && i < frame.info.plane_count; ++i) {
    expected.data += step;
    is_even = layout_of(frame.info.planes[i], true) == expected;
  }
  if (!is_even)
    fail(PyExc_BufferError, "this {!r} frame is not one array; use frame.planes",
         text_from(frame.kind->stream.format));
  return {first.data,
          3,
          {frame.info.plane_count, first.shape[0], first.shape[1]},
          {step / first.sample_bytes(), first.strides[0], first.strides[1]},
          first.type};
}

nb::tuple shape_of(const Layout& layout) {
  return tuple_of(std::span(layout.shape).first(layout.dimensions));
}

nb::tuple byte_strides_of(Layout layout) {
  for (int64_t& stride : layout.strides)
    stride *= layout.sample_bytes();
  return tuple_of(std::span(layout.strides).first(layout.dimensions));
}

// As the array interfaces name it. Empty if they cannot.
std::string typestr_of(const Layout& layout) {
  constexpr std::string_view kinds = "iuf  cb";  // By DLPack's code.
  const auto [code, bits, lanes] = layout.type;
  if (code >= kinds.size() || kinds[code] == ' ' || bits % 8 != 0 || lanes != 1)
    return {};
  return std::string{bits == 8 ? '|' : '<', kinds[code]} + std::to_string(bits / 8);
}

constexpr nb::dlpack::device host_memory{nb::device::cpu::value, 0};

nb::dlpack::device device_of(const Pixels& pixels) {
  return pixels.gpu() >= 0 ? nb::dlpack::device{nb::device::cuda::value, pixels.gpu()}
                           : host_memory;
}

nb::tuple pair_of(nb::dlpack::device device) {
  return nb::make_tuple(device.device_type, device.device_id);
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

Pixels Pixels::copy(cudaipc_backend backend) const {
  if (part_ != Part::tensor)
    return Pixels(frame_->copy(backend, true), part_, index_);
  const SharedHold original = frame_->held();
  auto made = std::make_shared<Hold>();
  check(without_gil(
      [&] { return cudaipc_frame_copy_tensor(original->frame, index_, backend, &made->frame); }));
  return Pixels(std::make_shared<FrameState>(std::move(made), true), part_);
}

[[gnu::hot]] Layout Pixels::layout() const {
  if (part_ == Part::tensor)
    return layout_of(frame_->info.tensors[index_]);
  if (part_ == Part::whole && frame_->info.plane_count > 1)
    return stack_of(*frame_);
  if (frame_->kind->stream.is_tensors)
    throw nb::buffer_error("this frame has no picture; use frame.tensors");
  return layout_of(frame_->info.planes[index_], frame_->kind->stream.is_raw_video());
}

[[gnu::hot]] nb::object Pixels::to_dlpack(nb::handle stream, nb::handle max_version,
                                          nb::handle device, nb::handle copy) const {
  const bool moves = !device.is_none() && !nb::tuple(device).equal(pair_of(device_of(*this)));
  if (moves && (copy.is(Py_False) || !nb::tuple(device).equal(pair_of(host_memory))))
    throw nb::buffer_error("a frame can leave its device only as a copy in host memory");
  const bool copies = moves || is_true(copy, "copy");
  const Pixels part =
      copies ? this->copy(moves ? CUDAIPC_BACKEND_HOST : CUDAIPC_BACKEND_AUTO) : *this;
  const FrameState& frame = *part.frame_;
  const Layout layout = part.layout();
  SharedHold hold = frame.held();
  if (part.gpu() >= 0)
    record_readers_stream(*hold, stream, part.gpu());
  const bool is_versioned = !max_version.is_none() && nb::cast<int>(max_version[0]) >= 1;
  return export_tensor(std::move(hold), layout, device_of(part), is_versioned,
                       (frame.is_writable ? 0 : read_only_flag) | (copies ? copied_flag : 0));
}

nb::dict Pixels::interface(bool is_read_only) {
  const Layout array = layout();
  const std::string typestr = typestr_of(array);
  if (typestr.empty())
    throw nb::attribute_error("only DLPack can describe this tensor's type");
  pin_ = frame_->held();
  nb::dict fields;
  fields["version"] = 3;
  fields["data"] = nb::make_tuple(reinterpret_cast<uintptr_t>(array.data), is_read_only);
  fields["shape"] = shape_of(array);
  fields["strides"] = byte_strides_of(array);
  fields["typestr"] = typestr.c_str();
  return fields;
}

void Pixels::bind(nb::module_& module) {
  nb::class_<Pixels>(module, "Pixels", nb::dynamic_attr(), nb::is_weak_referenceable())
      .def_prop_ro("shape", [](const Pixels& self) { return shape_of(self.layout()); })
      .def_prop_ro(
          "strides", [](const Pixels& self) { return byte_strides_of(self.layout()); }, "In bytes.")
      .def_prop_ro("backend", &Pixels::backend)
      .def_prop_ro(
          "device",
          [](const Pixels& self) { return self.gpu() >= 0 ? nb::cast(self.gpu()) : nb::none(); })
      .def(
          "record_stream",
          [](const Pixels& self, nb::handle stream) {
            drop_kept_objects();
            self.frame()->held()->record(stream);
          },
          "stream"_a.none(),
          "Says that it is also used on `stream`, which its release must then wait for.")
      .def("__reduce__",
           [](const Pixels&) {
             throw nb::type_error(
                 "a frame or a tensor cannot be pickled; open a Consumer in the other process");
           })
      .def("__dlpack_device__", [](const Pixels& self) { return pair_of(device_of(self)); })
      .def("__dlpack__", &Pixels::to_dlpack, nb::kw_only(), "stream"_a = nb::none(),
           "max_version"_a = nb::none(), "dl_device"_a = nb::none(), "copy"_a = nb::none())
      .def_prop_ro(
          "__cuda_array_interface__",
          [](Pixels& self) {
            if (self.gpu() < 0)
              throw nb::attribute_error("a frame in host memory has no __cuda_array_interface__");
            // PyTorch refuses an array that says it is read-only.
            nb::dict fields = self.interface(false);
            record_likely_streams(*self.pin_, self.gpu());
            fields["stream"] =
                self.pin_->writer == no_stream ? nb::none() : nb::cast(self.pin_->writer);
            return fields;
          })
      .def_prop_ro("__array_interface__",
                   [](Pixels& self) {
                     if (self.gpu() >= 0)
                       throw nb::attribute_error("a frame on the GPU has no __array_interface__");
                     return self.interface(!self.frame_->is_writable);
                   })
      // NumPy comes here only for lack of an interface, and would otherwise wrap us as an object.
      .def("__array__",
           [](const Pixels& self, const nb::args&, const nb::kwargs&) {
             if (self.gpu() < 0)
               throw nb::type_error("NumPy does not have this tensor's type; read it by DLPack");
             if (self.part_ == Part::tensor)
               throw nb::type_error("the tensor is on the GPU; give NumPy tensor.copy('host')");
             throw nb::type_error("the frame is on the GPU; give NumPy frame.copy('host')");
           })
      // JAX asks for this first. Through the CUDA array interface it would keep no hold.
      .def_prop_ro("__jax_array__", [](const Pixels& self) {
        if (self.gpu() < 0)
          throw nb::attribute_error("JAX reads a frame in host memory through NumPy");
        return nb::cpp_function([pixels = Pixels(self.frame_, self.part_, self.index_)] {
          return call(nb::module_::import_("jax.dlpack").attr("from_dlpack"),
                      pixels.copy(CUDAIPC_BACKEND_AUTO));
        });
      });
}

}  // namespace cudaipc::python
