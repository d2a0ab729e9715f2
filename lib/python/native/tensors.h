// SPDX-License-Identifier: LGPL-2.1-or-later
// DLPack's capsules: making ours, and reading other libraries'.
#pragma once

#include <nanobind/ndarray.h>

#include "pixels.h"

namespace cudaipc::python {

// The flags of a versioned capsule.
inline constexpr uint64_t read_only_flag = 1;
inline constexpr uint64_t copied_flag = 2;

// The tensor shares the hold. Its deleter runs on any thread, and does not take the GIL.
nb::object export_tensor(SharedHold hold, const Layout& layout, nb::dlpack::device device,
                         bool is_versioned, uint64_t flags);

// The address, shape, strides in samples (none if it is dense), and type of a capsule that is left
// unconsumed.
nb::tuple describe_tensor(const nb::capsule& capsule);

bool is_read_only(const nb::capsule& capsule);

}  // namespace cudaipc::python
