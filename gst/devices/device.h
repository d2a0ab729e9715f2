// SPDX-License-Identifier: LGPL-2.1-or-later
// A stream as a GstDevice.
#pragma once

#include <gst/gst.h>

#include "common/ref.h"
#include "wire/messages.h"

namespace cudaipc::gst {

// Throws if the stream's caps are malformed. One that has none yet gets ANY.
Ref<GstDevice> make_device(const std::string& address, const wire::Stream& stream);

}  // namespace cudaipc::gst
