// SPDX-License-Identifier: LGPL-2.1-or-later
// cudaipcsrc as a GObject: its properties, and its callbacks into Source.

/**
 * SECTION:element-cudaipcsrc
 * @title: cudaipcsrc
 * @see_also: cudaipcsink
 *
 * Receives the buffers of a #cudaipcsink in another process or container, with no copy. It needs no
 * capsfilter, waits for its producer, and connects again if that is lost.
 *
 * It is also called `cudapoolsrc`, a name that the nvcodec plugin does not have, and it handles
 * `cudaipc://` URIs.
 *
 * ## Example launch line
 * |[
 * gst-launch-1.0 cudapoolsrc address=/tmp/cam connection-timeout=60 ! videoconvert ! autovideosink
 * ]|
 */

#include <array>

#include "common/properties.h"
#include "common/report.h"
#include "source/source.h"
#include "source/uri.h"

// nvcodec owns the type names that start with GstCudaIpc. This spelling gives the same default
// element names.
struct GstCUDAIpcSrc {
  GstBaseSrc parent;
  cudaipc::gst::Source* source;
};

struct GstCUDAIpcSrcClass {
  GstBaseSrcClass parent;
};

GST_DEBUG_CATEGORY_STATIC(source_debug);

static void init_uri_handler(gpointer interface, gpointer data);

G_DEFINE_TYPE_WITH_CODE(GstCUDAIpcSrc, gst_cudaipc_src, GST_TYPE_BASE_SRC,
                        G_IMPLEMENT_INTERFACE(GST_TYPE_URI_HANDLER, init_uri_handler)
                            GST_DEBUG_CATEGORY_INIT(source_debug, "cudaipcsrc", 0, "cudaipcsrc"))

namespace cudaipc::gst {
namespace {

enum Property : guint {
  address = 1,
  device_id,
  io_mode,
  fence,
  lossless,
  buffer_size,
  window,
  client_name,
  connection_timeout,
  forward_eos,
  timestamp_mode,
  processing_deadline,
  busy_poll,
  wake_ahead,
  max_rate,
  backend,
  stats,
};

Source& source_of(gpointer element) {
  return *static_cast<GstCUDAIpcSrc*>(element)->source;
}

GstBaseSrcClass& parent() {
  return *GST_BASE_SRC_CLASS(gst_cudaipc_src_parent_class);
}

void store(SourceSettings& settings, guint id, const GValue* value) {
  switch (id) {
    case address:
      settings.address = string_of(value);
      break;
    case device_id:
      settings.device_id = g_value_get_int(value);
      break;
    case io_mode:
      settings.io_mode = static_cast<IoMode>(g_value_get_enum(value));
      break;
    case fence:
      settings.fence = static_cast<FenceScope>(g_value_get_enum(value));
      break;
    case lossless:
      settings.lossless = g_value_get_boolean(value);
      break;
    case buffer_size:
      settings.buffer_size = g_value_get_uint(value);
      break;
    case window:
      settings.window = g_value_get_uint(value);
      break;
    case client_name:
      settings.client_name = string_of(value);
      break;
    case connection_timeout:
      settings.connection_timeout = g_value_get_uint(value);
      break;
    case forward_eos:
      settings.forward_eos = g_value_get_boolean(value);
      break;
    case timestamp_mode:
      settings.timestamp_mode = static_cast<TimestampMode>(g_value_get_enum(value));
      break;
    case processing_deadline:
      settings.processing_deadline = g_value_get_uint64(value);
      break;
    case busy_poll:
      settings.busy_poll = g_value_get_uint64(value);
      break;
    case wake_ahead:
      settings.wake_ahead = g_value_get_uint64(value);
      break;
    case max_rate:
      settings.max_rate = g_value_get_double(value);
      break;
    case backend:
      settings.backend = static_cast<BackendChoice>(g_value_get_enum(value));
      break;
    default:
      g_warn_if_reached();
  }
}

void set_property(GObject* object, guint id, const GValue* value, GParamSpec* /*spec*/) {
  source_of(object).with_settings([&](SourceSettings& settings) { store(settings, id, value); });
  if (id == timestamp_mode) {
    gst_base_src_set_live(GST_BASE_SRC_CAST(object),
                          g_value_get_enum(value) == static_cast<gint>(TimestampMode::live));
  } else if (id == processing_deadline) {
    gst_element_post_message(GST_ELEMENT_CAST(object),
                             gst_message_new_latency(GST_OBJECT_CAST(object)));
  }
}

void get_property(GObject* object, guint id, GValue* value, GParamSpec* spec) {
  const SourceSettings settings = source_of(object).settings();
  switch (id) {
    case address:
      return g_value_set_string(value, settings.address.c_str());
    case device_id:
      return g_value_set_int(value, settings.device_id);
    case io_mode:
      return g_value_set_enum(value, static_cast<gint>(settings.io_mode));
    case fence:
      return g_value_set_enum(value, static_cast<gint>(settings.fence));
    case lossless:
      return g_value_set_boolean(value, settings.lossless);
    case buffer_size:
      return g_value_set_uint(value, settings.buffer_size);
    case window:
      return g_value_set_uint(value, settings.window);
    case client_name:
      return g_value_set_string(value, settings.client_name.c_str());
    case connection_timeout:
      return g_value_set_uint(value, settings.connection_timeout);
    case forward_eos:
      return g_value_set_boolean(value, settings.forward_eos);
    case timestamp_mode:
      return g_value_set_enum(value, static_cast<gint>(settings.timestamp_mode));
    case processing_deadline:
      return g_value_set_uint64(value, settings.processing_deadline);
    case busy_poll:
      return g_value_set_uint64(value, settings.busy_poll);
    case wake_ahead:
      return g_value_set_uint64(value, settings.wake_ahead);
    case max_rate:
      return g_value_set_double(value, settings.max_rate);
    case backend:
      return g_value_set_enum(value, static_cast<gint>(settings.backend));
    case stats:
      return g_value_take_boxed(value, source_of(object).stats().release());
    default:
      G_OBJECT_WARN_INVALID_PROPERTY_ID(object, id, spec);
  }
}

void install_properties(GObjectClass* klass) {
  static constexpr auto io_modes = std::to_array<GEnumValue>({{0, "Always copy", "copy"},
                                                              {1, "Never copy", "import"},
                                                              {2, "Copy only where needed", "auto"},
                                                              {}});
  static constexpr auto backends = std::to_array<GEnumValue>(
      {{0, "The producer's GPU, or else another, or else host memory", "auto"},
       {1, "A GPU, or an error", "cuda"},
       {2, "Host memory, without loading CUDA", "host"},
       {}});
  static constexpr auto timestamp_modes =
      std::to_array<GEnumValue>({{0, "A live source, on this pipeline's clock", "live"},
                                 {1, "Not live, with the producer's PTS and DTS", "original"},
                                 {}});
  const SourceSettings defaults;
  const auto install = [klass](Property id, GParamSpec* spec) {
    g_object_class_install_property(klass, id, spec);
  };

  install(address, address_spec());
  install(device_id, device_id_spec("The GPU; -1 prefers the producer's"));
  install(backend, enum_spec("backend", "Backend", "Where to have frames that are on a GPU",
                             "GstCUDAIpcSrcBackend", backends.data(), 0));
  install(io_mode,
          enum_spec("io-mode", "I/O mode", "Whether frames are used in place", "GstCUDAIpcIoMode",
                    io_modes.data(), static_cast<gint>(defaults.io_mode)));
  install(fence, fence_spec());
  install(lossless, g_param_spec_boolean("lossless", "Lossless",
                                         "Make the producer wait, instead of dropping old frames",
                                         defaults.lossless, until_ready));
  install(buffer_size, g_param_spec_uint("buffer-size", "Buffer size",
                                         "Raw video frames that may wait, kept below the window", 1,
                                         G_MAXINT, defaults.buffer_size, until_ready));
  install(window, g_param_spec_uint("window", "Window",
                                    "Frames held at once; 0 means 8 for raw video, 64 for the rest",
                                    0, wire::max_window, defaults.window, until_ready));
  install(client_name,
          g_param_spec_string("client-name", "Client name",
                              "How the producer names this consumer; by default program/element",
                              nullptr, until_ready));
  install(connection_timeout,
          g_param_spec_uint("connection-timeout", "Connection timeout",
                            "Seconds to wait for a producer; 0 waits for ever", 0, G_MAXINT,
                            defaults.connection_timeout, until_ready));
  install(forward_eos,
          g_param_spec_boolean("forward-eos", "Forward EOS",
                               "End with the producer, instead of waiting for the next",
                               defaults.forward_eos, until_ready));
  install(timestamp_mode,
          enum_spec("timestamp-mode", "Timestamp mode", "Which times the buffers get",
                    "GstCUDAIpcTimestampMode", timestamp_modes.data(),
                    static_cast<gint>(defaults.timestamp_mode)));
  install(processing_deadline,
          g_param_spec_uint64("processing-deadline", "Processing deadline",
                              "Nanoseconds of latency to report on top of the producer's", 0,
                              G_MAXUINT64, defaults.processing_deadline, any_time));
  install(busy_poll, g_param_spec_uint64("busy-poll", "Busy poll",
                                         "Nanoseconds to poll for the next frame before sleeping",
                                         0, G_MAXUINT64, defaults.busy_poll, until_ready));
  install(wake_ahead,
          g_param_spec_uint64("wake-ahead", "Wake ahead",
                              "Nanoseconds to poll before and after the next frame is due", 0,
                              G_MAXUINT64, defaults.wake_ahead, until_ready));
  install(max_rate, g_param_spec_double("max-rate", "Maximum rate",
                                        "Evenly spaced frames a second; 0 takes them all", 0,
                                        G_MAXINT, defaults.max_rate, until_ready));
  install(stats, g_param_spec_boxed("stats", "Statistics", "Counters of the link",
                                    GST_TYPE_STRUCTURE, read_only));
}

GstElementClass& parent_element() {
  return *GST_ELEMENT_CLASS(&parent());
}

GstStateChangeReturn change_state(GstElement* element, GstStateChange transition) {
  Source& source = source_of(element);
  // Not in GstBaseSrc::start, whose failure the base class follows with an error of its own.
  const bool starts = transition == GST_STATE_CHANGE_READY_TO_PAUSED;
  if (starts && !guarded(element, false, [&] { return source.start(), true; }))
    return GST_STATE_CHANGE_FAILURE;
  if (transition == GST_STATE_CHANGE_PAUSED_TO_PLAYING ||
      transition == GST_STATE_CHANGE_PLAYING_TO_PAUSED)
    source.set_playing(transition == GST_STATE_CHANGE_PAUSED_TO_PLAYING);

  const GstStateChangeReturn result =
      source.workarounds().change_state(parent_element(), transition);
  if (starts ? result == GST_STATE_CHANGE_FAILURE
             : GST_STATE_TRANSITION_NEXT(transition) <= GST_STATE_READY)
    source.stop();
  if (transition == GST_STATE_CHANGE_READY_TO_NULL)
    source.contexts().forget();
  return result;
}

gboolean query(GstBaseSrc* base, GstQuery* query) {
  if (GST_QUERY_TYPE(query) == GST_QUERY_CONTEXT && source_of(base).contexts().answer(query))
    return TRUE;
  if (GST_QUERY_TYPE(query) != GST_QUERY_LATENCY || !gst_base_src_is_live(base))
    return parent().query(base, query);
  // No maximum: the source never blocks the producer's clock, it drops or the producer waits.
  gst_query_set_latency(query, TRUE, source_of(base).latency(), GST_CLOCK_TIME_NONE);
  return TRUE;
}

gboolean event(GstBaseSrc* base, GstEvent* event) {
  if (GST_EVENT_TYPE(event) == GST_EVENT_RECONFIGURE)
    source_of(base).reconfigure();
  return guarded(GST_ELEMENT_CAST(base), false,
                 [&] { return source_of(base).send_upstream(event); }) ||
         source_of(base).workarounds().event(parent(), event);
}

void install_streaming(GstBaseSrcClass* klass) {
  klass->query = query;
  klass->event = event;
  klass->get_caps = [](GstBaseSrc* base, GstCaps* filter) {
    Ref<GstCaps> offer = source_of(base).offer();
    return filter ? gst_caps_intersect_full(filter, offer.get(), GST_CAPS_INTERSECT_FIRST)
                  : offer.release();
  };
  klass->negotiate = [](GstBaseSrc* base) -> gboolean {
    return guarded(GST_ELEMENT_CAST(base), false,
                   [&] { return source_of(base).stream().negotiate(); });
  };
  klass->decide_allocation = [](GstBaseSrc* base, GstQuery* allocation) -> gboolean {
    return guarded(GST_ELEMENT_CAST(base), false,
                   [&] { return source_of(base).stream().decide_allocation(allocation), true; });
  };
  klass->create = [](GstBaseSrc* base, guint64, guint, GstBuffer** buffer) {
    return source_of(base).stream().create(buffer);
  };
  klass->unlock = [](GstBaseSrc* base) -> gboolean {
    if (!source_of(base).workarounds().ignores_unlock())
      source_of(base).set_unlocked(true);
    return TRUE;
  };
  klass->unlock_stop = [](GstBaseSrc* base) -> gboolean {
    if (!source_of(base).workarounds().ignores_unlock_stop())
      source_of(base).set_unlocked(false);
    return TRUE;
  };
}

gboolean set_uri(GstURIHandler* handler, const char* uri, GError** error) try {
  if (GST_STATE(handler) > GST_STATE_READY) {
    g_set_error_literal(error, GST_URI_ERROR, GST_URI_ERROR_BAD_STATE,
                        "the URI cannot change while the source runs");
    return FALSE;
  }
  g_object_set(handler, "address", address_in(uri).c_str(), nullptr);
  return TRUE;
} catch (const std::exception& failure) {
  g_set_error_literal(error, GST_URI_ERROR, GST_URI_ERROR_BAD_URI, failure.what());
  return FALSE;
}

}  // namespace

GType source_type() {
  return gst_cudaipc_src_get_type();
}

}  // namespace cudaipc::gst

static void init_uri_handler(gpointer interface, gpointer /*data*/) {
  using namespace cudaipc::gst;

  auto* handler = static_cast<GstURIHandlerInterface*>(interface);
  handler->get_type = [](GType) { return GST_URI_SRC; };
  handler->get_protocols = [](GType) {
    static constexpr std::array<const char*, 2> protocols{"cudaipc", nullptr};
    return protocols.data();
  };
  handler->get_uri = [](GstURIHandler* self) {
    return g_strdup(uri_of(source_of(self).settings().address).c_str());
  };
  handler->set_uri = set_uri;
}

static void gst_cudaipc_src_class_init(GstCUDAIpcSrcClass* klass) {
  using namespace cudaipc::gst;

  auto* object_class = G_OBJECT_CLASS(klass);
  object_class->set_property = set_property;
  object_class->get_property = get_property;
  object_class->finalize = [](GObject* object) {
    delete &source_of(object);
    G_OBJECT_CLASS(&parent())->finalize(object);
  };
  install_properties(object_class);

  auto* element_class = GST_ELEMENT_CLASS(klass);
  element_class->change_state = change_state;
  element_class->post_message = [](GstElement* element, GstMessage* message) {
    return source_of(element).workarounds().post_message(parent_element(), message);
  };
  element_class->send_event = [](GstElement* element, GstEvent* event) {
    return source_of(element).workarounds().send_event(parent_element(), event);
  };
  element_class->set_context = [](GstElement* element, GstContext* context) {
    source_of(element).contexts().offer(context);
    parent_element().set_context(element, context);
  };
  gst_element_class_add_pad_template(
      element_class, gst_pad_template_new("src", GST_PAD_SRC, GST_PAD_ALWAYS, GST_CAPS_ANY));
  gst_element_class_set_static_metadata(
      element_class, "CUDA memory pool IPC source", "Source",
      "Receives the buffers of a cudaipcsink in another process, with no copy",
      "The gst-cudaipc project");

  install_streaming(&klass->parent);
}

static void gst_cudaipc_src_init(GstCUDAIpcSrc* self) {
  GstBaseSrc* base = &self->parent;
  self->source = new cudaipc::gst::Source(base, source_debug);
  gst_base_src_set_live(base, TRUE);
  gst_base_src_set_format(base, GST_FORMAT_TIME);
  gst_base_src_set_automatic_eos(base, FALSE);
}
