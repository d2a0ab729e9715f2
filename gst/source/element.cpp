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
#include "plugin/plugin.h"
#include "source/source.h"
#include "translate/sources.h"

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

enum Property : guint { processing_deadline = 1, stats };

Source& source_of(gpointer element) {
  return *static_cast<GstCUDAIpcSrc*>(element)->source;
}

GstBaseSrcClass& parent() {
  return *GST_BASE_SRC_CLASS(gst_cudaipc_src_parent_class);
}

void set_property(GObject* object, guint id, const GValue* value, GParamSpec* /*spec*/) {
  if (id != processing_deadline)
    return source_of(object).set_property(id, value);
  source_of(object).with_settings(
      [&](SourceSettings& settings) { settings.processing_deadline = g_value_get_uint64(value); });
  gst_element_post_message(GST_ELEMENT_CAST(object),
                           gst_message_new_latency(GST_OBJECT_CAST(object)));
}

void get_property(GObject* object, guint id, GValue* value, GParamSpec* /*spec*/) {
  if (id == stats)
    return g_value_take_boxed(value, source_of(object).stats().release());
  const SourceSettings settings = source_of(object).settings();
  if (id == processing_deadline)
    return g_value_set_uint64(value, settings.processing_deadline);
  get_option(settings, id, value);
}

void install_properties(GObjectClass* klass) {
  install_options<SourceSettings>(klass);
  g_object_class_install_property(
      klass, processing_deadline,
      g_param_spec_uint64("processing-deadline", "Processing deadline",
                          "Nanoseconds of latency to report on top of the producer's", 0,
                          G_MAXUINT64, SourceSettings().processing_deadline, any_time));
  g_object_class_install_property(klass, stats,
                                  g_param_spec_boxed("stats", "Statistics", "Counters of the link",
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
  if (auto* answer = terms_asked_by(query)) {
    *answer = source_of(base).terms();
    return TRUE;
  }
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

char* uri_of(const std::string& given) {
  std::string address = plain_address(given);
  if (!address.starts_with('@') && !address.empty())
    address = take_string(g_canonicalize_filename(address.c_str(), nullptr));
  return g_strconcat("cudaipc://", adopt(g_uri_escape_string(address.c_str(), "/", FALSE)).get(),
                     nullptr);
}

gboolean set_uri(GstURIHandler* handler, const char* uri, GError** error) try {
  if (GST_STATE(handler) > GST_STATE_READY) {
    g_set_error_literal(error, GST_URI_ERROR, GST_URI_ERROR_BAD_STATE,
                        "the URI cannot change while the source runs");
    return FALSE;
  }
  if (!gst_uri_has_protocol(uri, "cudaipc"))
    throw Error(Errc::address, quote(uri), " is no cudaipc:// URI");
  g_object_set(handler, "address", plain_address(uri).c_str(), nullptr);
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
    return guarded<char*>(nullptr, nullptr,
                          [&] { return uri_of(source_of(self).settings().address); });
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
