// SPDX-License-Identifier: LGPL-2.1-or-later
// DLPack's capsules: making ours, and reading other libraries'.
#pragma once

#include <dlpack/dlpack.h>

#include "pixels.h"

namespace cudaipc::python {

// The tensor shares the hold. Its deleter runs on any thread, and does not take the GIL.
nb::object export_tensor(SharedHold hold, const Layout& layout, DLDevice device, bool is_versioned,
                         uint64_t flags);

// The address, shape, strides in samples (none if it is dense), and type of a capsule that is left
// unconsumed.
nb::tuple describe_tensor(const nb::capsule& capsule);

bool is_read_only(const nb::capsule& capsule);

}  // namespace cudaipc::python
