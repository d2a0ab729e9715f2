// SPDX-License-Identifier: LGPL-2.1-or-later
// A frame's metas, for Python. _metas.py gives their fields their types.

#pragma once

#include "pixels.h"

namespace cudaipc::python {

// The fields of a `meta`, for Metadata.
wire::Bytes fields_for(nb::handle meta, const char* name = "meta");
nb::object app_dict_of(wire::ByteView fields);

nb::object meta_of(const FrameState& frame);
nb::object results_of(const FrameState& frame);
nb::object custom_metas_of(const FrameState& frame);
nb::object reference_timestamps_of(const FrameState& frame);

}  // namespace cudaipc::python
