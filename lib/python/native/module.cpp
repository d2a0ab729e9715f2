// SPDX-License-Identifier: LGPL-2.1-or-later
// The extension cudaipc._native, which _native.pyi describes.

#include "api/boundary.h"
#include "frame.h"
#include "link.h"
#include "os/address.h"
#include "status/json.h"
#include "tensors.h"
#include "wire/formats.h"

using namespace cudaipc;
using namespace cudaipc::python;

namespace {

// The memoryview keeps the buffer where it is.
uintptr_t address_of(nb::handle view) {
  if (!PyMemoryView_Check(view.ptr()))
    throw nb::type_error("not a memoryview");
  return reinterpret_cast<uintptr_t>(PyMemoryView_GET_BUFFER(view.ptr())->buf);
}

wire::Format format_named(nb::handle name) {
  wire::Format format = wire::format_named(c_text(name, "format"));
  format.name = {};  // An unknown one's would dangle.
  return format;
}

nb::str survey_as_json(const nb::list& listed, nb::handle timeout) {
  std::vector<std::string> addresses;
  for (const nb::handle address : listed)
    addresses.push_back(c_text(address, "address"));
  const Duration patience(duration_from(timeout));
  return text_from(without_gil([&] { return as_json(survey(addresses, patience)); }));
}

}  // namespace

NB_MODULE(_native, module) {  // NOLINT(performance-unnecessary-value-param)
  // A program may end with frames alive.
  nb::set_leak_warnings(false);
  package();
  nb::register_exception_translator([](const std::exception_ptr& thrown, void*) {
    try {
      std::rethrow_exception(thrown);
    } catch (const Error&) {
      set_error(api::report_current_exception());
    }
  });
  bind_frames(module);
  bind_tensors(module);
  bind_vision(module);
  Link::bind(module);
  bind_consumer(module);
  bind_cameras(module);
  bind_producer(module);

  module.attr("MAX_TENSORS") = CUDAIPC_MAX_TENSORS;
  module.attr("VERSION") = cudaipc_version();
  module.def("drop_kept_objects_for_ever", drop_kept_objects_for_ever);
  module.def("set_log", [](int level) { check(cudaipc_set_log(level, nullptr, nullptr)); });
  module.def("check_timeout", [](nb::handle timeout) { duration_from(timeout); });
  module.def("survey", survey_as_json);
  module.def("plain_address", [](nb::handle text) {
    return run(PyUnicode_DecodeFSDefault, plain_address(c_text(text, "address")).c_str());
  });
  module.def("address_of", address_of);
  module.def("describe_tensor", describe_tensor);
  module.def("is_read_only", is_read_only);
  module.def("sample_bytes", [](const Plane& plane) { return plane.layout().sample_bytes(); });
  module.def("is_channels_first", [](nb::handle name) { return format_named(name).is_stack(); });
  module.def("pixels_per_group",
             [](nb::handle name) { return format_named(name).planes[0].columns_shared; });
}
