// SPDX-License-Identifier: LGPL-2.1-or-later
// Python's Tensor.

#include "api/frame.h"
#include "frame.h"

namespace cudaipc::python {
namespace {

using namespace nb::literals;

constexpr const char* tensor_doc =
    R"(A dense array for any DLPack reader: a frame's, a borrowed one, or a copy.

A received tensor is shared with the other consumers: write only to a `copy()`.)";

const cudaipc_tensor& fields_of(const Tensor& self) {
  return self.frame()->info.tensors[self.index()];
}

nb::object dtype_of(const Tensor& self) {
  const auto [code, bits, lanes] = fields_of(self).type;
  return call(package().dtype_name, nb::make_tuple(code, bits, lanes));
}

nb::bytes tensor_to_bytes(const Tensor& self) {
  const Tensor host = self.gpu() >= 0 ? Tensor(self.copy(CUDAIPC_BACKEND_HOST).frame()) : self;
  const SharedHold hold = host.frame()->held();
  return nb::bytes(fields_of(host).data, fields_of(host).size);
}

}  // namespace

void bind_tensors(nb::module_& module) {
  nb::class_<Tensor, Pixels>(module, "Tensor", tensor_doc)
      .def_prop_ro("dtype", dtype_of, "Its type's name, such as 'float16'.")
      .def_prop_ro("nbytes", [](const Tensor& self) { return fields_of(self).size; })
      .def(
          "copy",
          [](const Tensor& self, nb::handle backend) {
            return Tensor(self.copy(backend_named(backend)).frame());
          },
          "backend"_a.none() = "auto",
          "A writable copy that takes up no window, by default in the same kind of memory.")
      .def("tobytes", tensor_to_bytes)
      .def(
          "release", [](const Tensor& self) { self.frame()->hold.reset(); }, "As a frame's.")
      .def("__repr__", [](nb::handle self) {
        const Tensor& tensor = nb::cast<const Tensor&>(self);
        return "<cudaipc.Tensor {} {} in {} memory>"_s.format(dtype_of(tensor), self.attr("shape"),
                                                              tensor.backend());
      });
  module.def("is_borrowed",
             [](const Tensor& tensor) { return tensor.frame()->held()->frame->loan != nullptr; });
}

}  // namespace cudaipc::python
