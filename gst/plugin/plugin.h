// SPDX-License-Identifier: LGPL-2.1-or-later
// What the plugin registers.
#pragma once

#include <gst/gst.h>

namespace cudaipc::gst {

GType sink_type();
GType source_type();
GType overlay_type();
// Also holds their names against nvcodec, which has elements of the same.
bool register_elements(GstPlugin* plugin);
bool register_tracer(GstPlugin* plugin);
bool register_device_provider(GstPlugin* plugin);

}  // namespace cudaipc::gst
