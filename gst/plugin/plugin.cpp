// SPDX-License-Identifier: LGPL-2.1-or-later
#include <gst/gst.h>
#include <gst/video/video.h>

#include "common/report.h"
#include "plugin/plugin.h"

namespace {

gboolean plugin_init(GstPlugin* plugin) {
  GST_DEBUG_CATEGORY_INIT(cudaipc_debug, "cudaipc", 0, "What cudaipcsink and cudaipcsrc share");
  // A producer's caps may name these types, and can be parsed only once they are registered.
  g_type_ensure(GST_TYPE_VIDEO_MULTIVIEW_FLAGSET);
  g_type_ensure(GST_TYPE_VIDEO_TIME_CODE);
  return cudaipc::gst::register_elements(plugin) && cudaipc::gst::register_tracer(plugin) &&
         cudaipc::gst::register_device_provider(plugin);
}

}  // namespace

#define PACKAGE "gst-cudaipc"

GST_PLUGIN_DEFINE(GST_VERSION_MAJOR, GST_VERSION_MINOR, cudaipc,
                  "Shares GPU buffers between processes through CUDA memory pools", plugin_init,
                  CUDAIPC_VERSION, "LGPL", PACKAGE, "Unknown package origin")
