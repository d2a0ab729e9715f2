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

#include <array>

#include "common/properties.h"
#include "common/report.h"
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

enum Property : guint {
  address = 1,
  device_id,
  backend,
  fence,
  min_clients,
  max_clients,
  num_clients,
  allow_lossless,
  stall_timeout,
  perms,
  allowed_uids,
  ipc_mode,
  keep_last,
  pool_type,
  stats,
};

Sink& sink_of(gpointer element) {
  return *static_cast<GstCUDAIpcSink*>(element)->sink;
}

GstBaseSinkClass& parent() {
  return *GST_BASE_SINK_CLASS(gst_cudaipc_sink_parent_class);
}

void set_property(GObject* object, guint id, const GValue* value, GParamSpec* spec) {
  sink_of(object).with_settings([&](SinkSettings& settings) {
    switch (id) {
      case address:
        settings.address = string_of(value);
        break;
      case device_id:
        settings.device_id = g_value_get_int(value);
        break;
      case backend:
        settings.backend = static_cast<BackendChoice>(g_value_get_enum(value));
        break;
      case fence:
        settings.fence = static_cast<FenceScope>(g_value_get_enum(value));
        break;
      case min_clients:
        settings.min_clients = g_value_get_uint(value);
        break;
      case max_clients:
        settings.max_clients = g_value_get_uint(value);
        break;
      case allow_lossless:
        settings.allow_lossless = g_value_get_boolean(value);
        break;
      case keep_last:
        settings.keep_last = g_value_get_boolean(value);
        break;
      case pool_type:
        settings.pool_type = static_cast<PoolType>(g_value_get_enum(value));
        break;
      case stall_timeout:
        settings.stall_timeout = g_value_get_double(value);
        break;
      case perms:
        settings.perms = g_value_get_uint(value);
        break;
      case allowed_uids:
        settings.allowed_uids = string_of(value);
        break;
      case ipc_mode:
        settings.ipc_mode = g_value_get_enum(value);
        break;
      default:
        G_OBJECT_WARN_INVALID_PROPERTY_ID(object, id, spec);
    }
  });
}

void get_property(GObject* object, guint id, GValue* value, GParamSpec* spec) {
  Sink& sink = sink_of(object);
  if (id == stats) {
    GstStructure* fields = gst_base_sink_get_stats(GST_BASE_SINK_CAST(object));
    sink.add_stats(fields);
    return g_value_take_boxed(value, fields);
  }
  sink.with_settings([&](const SinkSettings& settings) {
    switch (id) {
      case address:
        return g_value_set_string(value, settings.address.c_str());
      case device_id:
        return g_value_set_int(value, settings.device_id);
      case backend:
        return g_value_set_enum(value, static_cast<gint>(settings.backend));
      case fence:
        return g_value_set_enum(value, static_cast<gint>(settings.fence));
      case min_clients:
        return g_value_set_uint(value, settings.min_clients);
      case max_clients:
        return g_value_set_uint(value, settings.max_clients);
      case num_clients:
        return g_value_set_uint(value, sink.client_count());
      case allow_lossless:
        return g_value_set_boolean(value, settings.allow_lossless);
      case keep_last:
        return g_value_set_boolean(value, settings.keep_last);
      case pool_type:
        return g_value_set_enum(value, static_cast<gint>(settings.pool_type));
      case stall_timeout:
        return g_value_set_double(value, settings.stall_timeout);
      case perms:
        return g_value_set_uint(value, settings.perms);
      case allowed_uids:
        return g_value_set_string(value, settings.allowed_uids.c_str());
      case ipc_mode:
        return g_value_set_enum(value, settings.ipc_mode);
      default:
        G_OBJECT_WARN_INVALID_PROPERTY_ID(object, id, spec);
    }
  });
}

void install_properties(GObjectClass* klass) {
  static constexpr auto pool_types = std::to_array<GEnumValue>(
      {{0, "A memory pool, or VMM where the GPU cannot export one", "auto"},
       {1, "A CUDA memory pool", "mempool"},
       {2, "VMM blocks, which consumers map read-only", "vmm"},
       {}});
  static constexpr auto backends = std::to_array<GEnumValue>(
      {{0, "Raw video and CUDA memory on the GPU, the rest in host memory", "auto"},
       {1, "GPU memory", "cuda"},
       {2, "Sealed host memory", "host"},
       {}});
  static constexpr auto ipc_modes =
      std::to_array<GEnumValue>({{0, "No effect", "legacy"}, {1, "No effect", "mmap"}, {}});
  const SinkSettings defaults;
  const auto install = [klass](Property id, GParamSpec* spec) {
    g_object_class_install_property(klass, id, spec);
  };

  install(address, address_spec());
  install(device_id, device_id_spec("The GPU; -1 follows the pipeline's context"));
  install(backend, enum_spec("backend", "Backend", "Where the frames live", "GstCUDAIpcBackend",
                             backends.data(), 0));
  install(pool_type, enum_spec("pool-type", "Pool type", "How frames on the GPU are kept",
                               "GstCUDAIpcPoolType", pool_types.data(), 0));
  install(fence, fence_spec());
  install(min_clients, g_param_spec_uint("min-clients", "Minimum clients",
                                         "Start only when this many consumers have connected", 0,
                                         G_MAXINT, defaults.min_clients, until_ready));
  install(max_clients,
          g_param_spec_uint("max-clients", "Maximum clients", "Refuse consumers beyond this many",
                            1, G_MAXINT, defaults.max_clients, until_ready));
  install(num_clients, g_param_spec_uint("num-clients", "Clients", "Consumers connected now", 0,
                                         G_MAXINT, 0, read_only));
  install(allow_lossless, g_param_spec_boolean("allow-lossless", "Allow lossless",
                                               "Admit consumers that the producer must wait for",
                                               defaults.allow_lossless, until_ready));
  install(keep_last, g_param_spec_boolean("keep-last", "Keep last",
                                          "Give a consumer that joins the newest raw frame at once",
                                          defaults.keep_last, until_ready));
  install(stall_timeout, g_param_spec_double(
                             "stall-timeout", "Stall timeout",
                             "Seconds that a lossless consumer may block the producer before it is "
                             "skipped; 0 waits for ever",
                             0, G_MAXINT, defaults.stall_timeout, until_ready));
  install(perms, g_param_spec_uint("perms", "Permissions", "The socket file's mode, such as 0660",
                                   0, G_MAXUINT, defaults.perms, until_ready));
  install(allowed_uids, g_param_spec_string(
                            "allowed-uids", "Allowed uids",
                            "If set, admit only these uids (such as 1000,1001) and the sink's own",
                            "", until_ready));
  install(ipc_mode, enum_spec("ipc-mode", "IPC mode", "Accepted for nvcodec's pipelines; no effect",
                              "GstCUDAIpcMode", ipc_modes.data(), 0));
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
      GST_EVENT_IS_SERIALIZED(event)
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
