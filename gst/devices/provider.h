// SPDX-License-Identifier: LGPL-2.1-or-later
// Lists the streams in the directories of CUDAIPC_PATH as devices.
#pragma once

#include <gst/gst.h>

namespace cudaipc::gst {

bool register_device_provider(GstPlugin* plugin);

}  // namespace cudaipc::gst
