// SPDX-License-Identifier: LGPL-2.1-or-later
// What a program publishes along with a frame, as the C API takes it.

#pragma once

#include <list>

#include "api/metas.h"
#include "pixels.h"

namespace cudaipc::python {

class Metadata {
 public:
  // `extras` is None, or a tuple of: (name, borrowed Tensor) pairs, the result of fields_for(), the
  // Frame to be like or None, whether it is a key frame, its clock time, and its DTS. It must
  // outlive us.
  Metadata(nb::handle pts, nb::handle duration, const nb::tuple& regions, nb::handle extras);
  Metadata(const Metadata&) = delete;

  const cudaipc_metadata* get() const { return &metadata_; }

 private:
  void add_extras(const nb::tuple& extras);
  const char* keep_text(std::string text) { return texts_.emplace_back(std::move(text)).c_str(); }

  std::list<std::string> texts_;
  std::vector<SharedHold> holds_;
  std::vector<cudaipc_region> regions_;
  std::vector<cudaipc_attachment> tensors_;
  api::TypedMetadata metadata_{CUDAIPC_METADATA_INIT};
};

}  // namespace cudaipc::python
