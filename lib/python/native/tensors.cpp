// SPDX-License-Identifier: LGPL-2.1-or-later
#include "tensors.h"

namespace cudaipc::python {
namespace {

using nb::dlpack::dltensor;

// What the two kinds of capsule point to. nanobind has the tensor, but its own capsules take the
// GIL as they are deleted.
struct Unversioned {
  dltensor dl_tensor;
  void* manager_ctx = nullptr;
  void (*deleter)(Unversioned*) = nullptr;
};

struct Versioned {
  uint32_t major = 1;
  uint32_t minor = 0;
  void* manager_ctx = nullptr;
  void (*deleter)(Versioned*) = nullptr;
  uint64_t flags = 0;
  dltensor dl_tensor;
};

template <class Managed>
constexpr const char* capsule_name = "dltensor";
template <>
constexpr const char* capsule_name<Versioned> = "dltensor_versioned";

template <class Managed>
struct Export {
  Managed managed{};
  Layout layout;
  SharedHold hold;
};

template <class Managed>
Managed* unconsumed(PyObject* capsule) {
  if (!PyCapsule_IsValid(capsule, capsule_name<Managed>))
    return nullptr;
  return static_cast<Managed*>(PyCapsule_GetPointer(capsule, capsule_name<Managed>));
}

template <class Managed>
nb::object capsule_of(const Managed& head, SharedHold hold, const Layout& layout,
                      nb::dlpack::device device) {
  std::unique_ptr<Export<Managed>> made(new Export<Managed>{head, layout, std::move(hold)});
  made->managed.dl_tensor = {.data = layout.data,
                             .device = device,
                             .ndim = static_cast<int32_t>(layout.dimensions),
                             .dtype = {layout.type.code, layout.type.bits, layout.type.lanes},
                             .shape = made->layout.shape.data(),
                             .strides = made->layout.strides.data()};
  made->managed.manager_ctx = made.get();
  made->managed.deleter = [](Managed* self) {
    delete static_cast<Export<Managed>*>(self->manager_ctx);
  };

  // Whoever takes the tensor renames the capsule, and calls the deleter later.
  PyObject* capsule = PyCapsule_New(&made->managed, capsule_name<Managed>, [](PyObject* self) {
    if (auto* managed = unconsumed<Managed>(self))
      managed->deleter(managed);
  });
  if (!capsule)
    throw nb::python_error();
  std::ignore = made.release();
  return nb::steal(capsule);
}

const dltensor& tensor_in(const nb::capsule& capsule) {
  if (const auto* managed = unconsumed<Versioned>(capsule.ptr()))
    return managed->dl_tensor;
  if (const auto* managed = unconsumed<Unversioned>(capsule.ptr()))
    return managed->dl_tensor;
  throw nb::value_error("the array's __dlpack__ gave no DLPack capsule");
}

}  // namespace

nb::object export_tensor(SharedHold hold, const Layout& layout, nb::dlpack::device device,
                         bool is_versioned, uint64_t flags) {
  if (!is_versioned)
    return capsule_of(Unversioned{}, std::move(hold), layout, device);
  // The codes of the 8-bit floats and those after them came with 1.1.
  return capsule_of(
      Versioned{.minor = layout.type.code > wire::DataType::boolean ? 1U : 0U, .flags = flags},
      std::move(hold), layout, device);
}

nb::tuple describe_tensor(const nb::capsule& capsule) {
  const dltensor& tensor = tensor_in(capsule);
  const auto dimensions = static_cast<size_t>(tensor.ndim);
  return nb::make_tuple(reinterpret_cast<uintptr_t>(tensor.data) + tensor.byte_offset,
                        tuple_of({tensor.shape, dimensions}),
                        tuple_of({tensor.strides, tensor.strides ? dimensions : 0}),
                        nb::make_tuple(tensor.dtype.code, tensor.dtype.bits, tensor.dtype.lanes));
}

bool is_read_only(const nb::capsule& capsule) {
  const auto* managed = unconsumed<Versioned>(capsule.ptr());
  return managed && (managed->flags & read_only_flag) != 0;
}

}  // namespace cudaipc::python
