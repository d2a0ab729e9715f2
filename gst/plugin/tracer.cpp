// SPDX-License-Identifier: LGPL-2.1-or-later
// GST_TRACERS=cudaipc loads the plugin before any other, through a tracer that logs each link's
// stats when its element pauses or stops.

#include "plugin/plugin.h"

struct GstCUDAIpcTracer {
  GstTracer parent;
};

struct GstCUDAIpcTracerClass {
  GstTracerClass parent;
};

G_DEFINE_TYPE(GstCUDAIpcTracer, gst_cudaipc_tracer, GST_TYPE_TRACER)

GST_DEBUG_CATEGORY_STATIC(stats_debug);

namespace cudaipc::gst {
namespace {

void log_stats(GObject* /*tracer*/, GstClockTime /*time*/, GstElement* element,
               GstStateChange transition) {
  const bool is_ours = G_TYPE_CHECK_INSTANCE_TYPE(element, sink_type()) ||
                       G_TYPE_CHECK_INSTANCE_TYPE(element, source_type());
  if (!is_ours || (transition != GST_STATE_CHANGE_PLAYING_TO_PAUSED &&
                   transition != GST_STATE_CHANGE_PAUSED_TO_READY))
    return;
  GstStructure* stats = nullptr;
  g_object_get(element, "stats", &stats, nullptr);
  GST_CAT_INFO_OBJECT(stats_debug, element, "%" GST_PTR_FORMAT, stats);
  gst_structure_free(stats);
}

}  // namespace

bool register_tracer(GstPlugin* plugin) {
  return gst_tracer_register(plugin, "cudaipc", gst_cudaipc_tracer_get_type());
}

}  // namespace cudaipc::gst

static void gst_cudaipc_tracer_class_init(GstCUDAIpcTracerClass* /*klass*/) {
  GST_DEBUG_CATEGORY_INIT(stats_debug, "cudaipcstats", 0, "The stats of cudaipc links");
}

static void gst_cudaipc_tracer_init(GstCUDAIpcTracer* self) {
  gst_tracing_register_hook(&self->parent, "element-change-state-pre",
                            G_CALLBACK(cudaipc::gst::log_stats));
}
