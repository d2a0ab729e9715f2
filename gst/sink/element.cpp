// SPDX-License-Identifier: LGPL-2.1-or-later
// cudaipcsink as a GObject: its properties, and its callbacks into Sink.

/**
 * SECTION:element-cudaipcsink
 * @title: cudaipcsink
 * @see_also: cudaipcsrc
 *
 * Shares its buffers with any number of #cudaipcsrc elements in other processes or containers, over
 * a Unix socket. Upstream writes into a CUDA memory pool that the consumers import, so frames are
 * not copied. Streams other than raw video cross too, in host memory.
 *
 * It is also called `cudapoolsink`, a name that the nvcodec plugin does not have.
 *
 * ## Example launch line
 * |[
 * gst-launch-1.0 videotestsrc num-buffers=150 ! cudapoolsink address=/tmp/cam min-clients=1
 * ]|
 */

#include "common/properties.h"
#include "common/report.h"
#include "plugin/plugin.h"
#include "sink/sink.h"

// nvcodec owns the type names that start with GstCudaIpc. This spelling gives the same default
// element names.
struct GstCUDAIpcSink {
  GstBaseSink parent;
  cudaipc::gst::Sink* sink;
};

struct GstCUDAIpcSinkClass {
  GstBaseSinkClass parent;
};

GST_DEBUG_CATEGORY_STATIC(sink_debug);

G_DEFINE_TYPE_WITH_CODE(GstCUDAIpcSink, gst_cudaipc_sink, GST_TYPE_BASE_SINK,
                        GST_DEBUG_CATEGORY_INIT(sink_debug, "cudaipcsink", 0, "cudaipcsink"))

namespace cudaipc::gst {
namespace {

enum Property : guint { num_clients = 1, stats };

Sink& sink_of(gpointer element) {
  return *static_cast<GstCUDAIpcSink*>(element)->sink;
}

GstBaseSinkClass& parent() {
  return *GST_BASE_SINK_CLASS(gst_cudaipc_sink_parent_class);
}

void set_property(GObject* object, guint id, const GValue* value, GParamSpec* /*spec*/) {
  sink_of(object).set_property(id, value);
}

void get_property(GObject* object, guint id, GValue* value, GParamSpec* /*spec*/) {
  Sink& sink = sink_of(object);
  if (id == num_clients)
    return g_value_set_uint(value, sink.client_count());
  if (id == stats) {
    GstStructure* fields = gst_base_sink_get_stats(GST_BASE_SINK_CAST(object));
    sink.add_stats(fields);
    return g_value_take_boxed(value, fields);
  }
  sink.with_settings([&](const SinkSettings& settings) { get_option(settings, id, value); });
}

void install_properties(GObjectClass* klass) {
  install_options<SinkSettings>(klass);
  g_object_class_install_property(
      klass, num_clients,
      g_param_spec_uint("num-clients", "Clients", "Consumers connected now", 0, G_MAXINT, 0,
                        read_only));
  g_object_class_override_property(klass, stats, "stats");
}

// The socket opens on the way to PAUSED, so that the properties can be set in READY.
GstStateChangeReturn change_state(GstElement* element, GstStateChange transition) {
  Sink& sink = sink_of(element);
  const bool starts = transition == GST_STATE_CHANGE_READY_TO_PAUSED;
  if (starts && !guarded(element, false, [&] { return sink.start(), true; }))
    return GST_STATE_CHANGE_FAILURE;
  const bool resumes = transition == GST_STATE_CHANGE_PAUSED_TO_PLAYING;
  if (resumes)
    sink.begin_resuming();
  const GstStateChangeReturn result =
      GST_ELEMENT_CLASS(&parent())->change_state(element, transition);
  if (resumes)
    sink.end_resuming();
  if (starts ? result == GST_STATE_CHANGE_FAILURE
             : GST_STATE_TRANSITION_NEXT(transition) <= GST_STATE_READY)
    sink.stop();
  if (transition == GST_STATE_CHANGE_READY_TO_NULL)
    sink.contexts().forget();
  return result;
}

// Whatever upstream offers, less the memory that we cannot read. CUDA memory comes first, and for
// the host backend only as a last resort. If nothing is left we take it all, since set_caps() can
// then name the element to add, and a failed negotiation cannot.
GstCaps* get_caps(GstBaseSink* base, GstCaps* filter) {
  if (!filter || gst_caps_is_any(filter))
    return gst_caps_new_any();
  Ref<GstCaps> cuda(gst_caps_new_empty());
  Ref<GstCaps> other(gst_caps_new_empty());
  for (guint i = 0; i < gst_caps_get_size(filter); ++i) {
    const GstCapsFeatures* features = gst_caps_get_features(filter, i);
    const bool is_cuda = !gst_caps_features_is_any(features) &&
                         gst_caps_features_contains(features, gstcuda::caps_feature);
    if (takes_features(features))
      gst_caps_append((is_cuda ? cuda : other).get(), gst_caps_copy_nth(filter, i));
  }

  bool is_host = false;
  sink_of(base).with_settings(
      [&](const SinkSettings& settings) { is_host = settings.backend == BackendChoice::host; });
  if (is_host && !gst_caps_is_empty(other.get()))
    return other.release();
  gst_caps_append(cuda.get(), other.release());
  return gst_caps_is_empty(cuda.get()) ? gst_caps_ref(filter) : cuda.release();
}

gboolean query(GstBaseSink* base, GstQuery* query) {
  if (GST_QUERY_TYPE(query) == GST_QUERY_CONTEXT && sink_of(base).contexts().answer(query))
    return TRUE;
  if (GST_QUERY_TYPE(query) != GST_QUERY_ACCEPT_CAPS)
    return parent().query(base, query);
  GstCaps* caps = nullptr;
  gst_query_parse_accept_caps(query, &caps);
  gst_query_set_accept_caps_result(query, gst_caps_get_size(caps) > 0);
  return TRUE;
}

gboolean event(GstBaseSink* base, GstEvent* event) {
  Sink& sink = sink_of(base);
  const GstFlowReturn flow =
      is_serialized(event)
          ? sink.streaming([event](SinkStream& stream) { return stream.handle_event(event); })
          : guarded(GST_ELEMENT_CAST(base), GST_FLOW_ERROR,
                    [&] { return sink.send_out_of_band(event), GST_FLOW_OK; });
  if (flow == GST_FLOW_OK)
    return parent().event(base, event);
  gst_event_unref(event);
  return FALSE;
}

GstFlowReturn wait_event(GstBaseSink* base, GstEvent* event) {
  const GstFlowReturn flow = parent().wait_event(base, event);
  if (flow != GST_FLOW_OK)
    return flow;
  return sink_of(base).streaming(
      [event](SinkStream& stream) { return stream.handle_synced_event(event); });
}

void install_streaming(GstBaseSinkClass* klass) {
  klass->get_caps = get_caps;
  klass->query = query;
  klass->event = event;
  klass->wait_event = wait_event;
  klass->set_caps = [](GstBaseSink* base, GstCaps* caps) -> gboolean {
    return sink_of(base).streaming([caps](SinkStream& stream) {
      return stream.set_caps(caps), GST_FLOW_OK;
    }) == GST_FLOW_OK;
  };
  klass->propose_allocation = [](GstBaseSink* base, GstQuery* allocation) -> gboolean {
    return sink_of(base).streaming([allocation](SinkStream& stream) {
      return stream.propose_allocation(allocation), GST_FLOW_OK;
    }) == GST_FLOW_OK;
  };
  klass->render = [](GstBaseSink* base, GstBuffer* buffer) {
    return sink_of(base).streaming([buffer](SinkStream& stream) { return stream.render(buffer); });
  };
  klass->unlock = [](GstBaseSink* base) -> gboolean {
    sink_of(base).set_unlocked(true);
    return TRUE;
  };
  klass->unlock_stop = [](GstBaseSink* base) -> gboolean {
    sink_of(base).set_unlocked(false);
    return TRUE;
  };
}

}  // namespace

GType sink_type() {
  return gst_cudaipc_sink_get_type();
}

}  // namespace cudaipc::gst

static void gst_cudaipc_sink_class_init(GstCUDAIpcSinkClass* klass) {
  using namespace cudaipc::gst;

  auto* object_class = G_OBJECT_CLASS(klass);
  object_class->set_property = set_property;
  object_class->get_property = get_property;
  object_class->finalize = [](GObject* object) {
    delete &sink_of(object);
    G_OBJECT_CLASS(&parent())->finalize(object);
  };
  install_properties(object_class);
  for (const char* signal : {"client-connected", "client-disconnected"}) {
    g_signal_new(signal, G_TYPE_FROM_CLASS(klass), G_SIGNAL_RUN_LAST, 0, nullptr, nullptr, nullptr,
                 G_TYPE_NONE, 1, GST_TYPE_STRUCTURE | G_SIGNAL_TYPE_STATIC_SCOPE);
  }

  auto* element_class = GST_ELEMENT_CLASS(klass);
  element_class->change_state = change_state;
  element_class->set_context = [](GstElement* element, GstContext* context) {
    sink_of(element).contexts().offer(context);
    GST_ELEMENT_CLASS(&parent())->set_context(element, context);
  };
  gst_element_class_add_pad_template(
      element_class, gst_pad_template_new("sink", GST_PAD_SINK, GST_PAD_ALWAYS, GST_CAPS_ANY));
  gst_element_class_set_static_metadata(
      element_class, "CUDA memory pool IPC sink", "Sink",
      "Shares buffers with cudaipcsrc in other processes, with no copy", "The gst-cudaipc project");

  install_streaming(&klass->parent);
}

static void gst_cudaipc_sink_init(GstCUDAIpcSink* self) {
  // The last sample would keep a slot that nobody can use.
  gst_base_sink_set_last_sample_enabled(&self->parent, FALSE);
  // A decoder needs the packets before a cut or a seek, and its own sink leaves their pictures out.
  gst_base_sink_set_drop_out_of_segment(&self->parent, FALSE);
  self->sink = new cudaipc::gst::Sink(&self->parent, sink_debug);
}
