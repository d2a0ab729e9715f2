// SPDX-License-Identifier: LGPL-2.1-or-later
// Lays out and describes the planes of raw video without GStreamer.
#pragma once

#include <string_view>

#include "cudaipc.h"
#include "memory/device.h"
#include "wire/formats.h"
#include "wire/layout.h"

namespace cudaipc::api {

// Lays out a picture so that cudaipcsrc can pass it on without a copy. Returns its size.
uint64_t lay_out(std::string_view format, wire::Layout& layout, const Device& device);

// A plane's shape, without its address. Rows of bytes, if the format is unknown or is not what the
// layout holds.
cudaipc_plane shape_of(const wire::Format& format, const wire::Layout& layout, size_t index);

}  // namespace cudaipc::api
