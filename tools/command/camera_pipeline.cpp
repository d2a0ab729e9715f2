// SPDX-License-Identifier: LGPL-2.1-or-later
#include "camera_pipeline.h"

#include <gst/base/gstbasesrc.h>

#include <algorithm>
#include <mutex>
#include <thread>

#include "camera_list.h"

namespace cudaipc::command {
namespace {

constexpr guint rtsp_latency_ms = 200;  // GStreamer's 2 s would delay every preview by that.

// Where the plugin is built without gstreamer-cuda, each decoder would make a context of its own.
struct SharedContext {
  std::mutex opening;                         // Held while a decoder looks for its context.
  std::atomic<GstContext*> context{nullptr};  // Lives as long as the process.
} shared_context;

std::string_view media_type_of(const GstCaps* caps) {
  return gst_caps_get_size(caps) > 0 ? gst_structure_get_name(gst_caps_get_structure(caps, 0)) : "";
}

Ref<GstCaps> caps_at(GstPad* pad) {
  GstCaps* caps = gst_pad_get_current_caps(pad);
  return Ref<GstCaps>(caps ? caps : gst_pad_query_caps(pad, nullptr));
}

bool has_length(GstElement* source) {
  gint64 bytes = 0;
  return gst_element_query_duration(source, GST_FORMAT_BYTES, &bytes) && bytes > 0;
}

bool is_nvcodecs(GstElementFactory* factory) {
  return g_strcmp0(gst_plugin_feature_get_plugin_name(GST_PLUGIN_FEATURE(factory)), "nvcodec") == 0;
}

void post(GstElement* origin, GstMessageType type, const std::string& text,
          const char* details = nullptr) {
  GError* error = g_error_new_literal(GST_RESOURCE_ERROR, GST_RESOURCE_ERROR_READ, text.c_str());
  gst_element_post_message(
      origin, (type == GST_MESSAGE_ERROR ? gst_message_new_error : gst_message_new_warning)(
                  GST_OBJECT(origin), error, details));
  g_error_free(error);
}

// The sinks tell their consumers of an error, and must get none with a password in it.
GstBusSyncReply hide_uris(GstMessage* message) {
  GError* error = nullptr;
  char* debug = nullptr;
  const bool is_error = GST_MESSAGE_TYPE(message) == GST_MESSAGE_ERROR;
  (is_error ? gst_message_parse_error : gst_message_parse_warning)(message, &error, &debug);
  const std::string details = gst::take_string(debug);
  const std::string text = take_message(error);
  if (without_uris(text) == text && without_uris(details) == details)
    return GST_BUS_PASS;
  post(GST_ELEMENT(message->src), message->type, without_uris(text), without_uris(details).c_str());
  gst_message_unref(message);
  return GST_BUS_DROP;
}

GstBusSyncReply on_message(GstBus* /*bus*/, GstMessage* message, gpointer /*data*/) {
  if (message->type == GST_MESSAGE_ERROR || message->type == GST_MESSAGE_WARNING)
    return hide_uris(message);
  if (message->type == GST_MESSAGE_HAVE_CONTEXT) {
    GstContext* made = nullptr;
    GstContext* none = nullptr;
    gst_message_parse_have_context(message, &made);
    if (!gst_context_has_context_type(made, "gst.cuda.context") ||
        !shared_context.context.compare_exchange_strong(none, made))
      gst_context_unref(made);
  } else if (message->type == GST_MESSAGE_NEED_CONTEXT && shared_context.context) {
    gst_element_set_context(GST_ELEMENT(message->src), shared_context.context);
  }
  return GST_BUS_PASS;
}

void link_pad(GstPad* pad, GstElement* element) {
  const Ref<GstPad> input(gst_element_get_static_pad(element, "sink"));
  gst_element_sync_state_with_parent(element);
  if (const GstPadLinkReturn result = gst_pad_link(pad, input.get()); result != GST_PAD_LINK_OK)
    throw Error(Errc::format, "cannot link ", GST_ELEMENT_NAME(element), ": ",
                gst_pad_link_get_name(result));
}

void link_elements(GstElement* from, GstElement* to) {
  gst_element_sync_state_with_parent(to);
  if (!gst_element_link(from, to))
    throw Error(Errc::format, "cannot link ", GST_ELEMENT_NAME(from), " to ", GST_ELEMENT_NAME(to));
}

void discard(GstPad* pad) {
  gst_pad_add_probe(
      pad, GstPadProbeType(GST_PAD_PROBE_TYPE_BUFFER | GST_PAD_PROBE_TYPE_BUFFER_LIST),
      [](GstPad*, GstPadProbeInfo*, gpointer) { return GST_PAD_PROBE_DROP; }, nullptr, nullptr);
}

void add_probe(GstElement* element, const char* pad, GstPadProbeType type,
               GstPadProbeCallback probe, gpointer data) {
  gst_pad_add_probe(Ref<GstPad>(gst_element_get_static_pad(element, pad)).get(), type, probe, data,
                    nullptr);
}

}  // namespace

void CameraPipeline::Stop::operator()(GstElement* pipeline) const {
  gst_element_set_state(pipeline, GST_STATE_NULL);
  gst_object_unref(pipeline);
}

CameraPipeline::CameraPipeline(const PublishSettings& settings, std::string name,
                               const std::string& uri, Lessons& lessons)
    : settings_(settings),
      name_(std::move(name)),
      lessons_(lessons),
      avoids_nvdec_(lessons.nvdec_fails.exchange(false)),
      is_local_(uri.starts_with("file:")),
      pipeline_(GST_ELEMENT(gst_object_ref_sink(gst_pipeline_new(nullptr)))) {
  gst_bus_set_sync_handler(GST_ELEMENT_BUS(pipeline_.get()), on_message, nullptr, nullptr);
  GError* error = nullptr;
  source_ = gst_element_make_from_uri(GST_URI_SRC, uri.c_str(), nullptr, &error);
  if (!source_)
    throw Error(Errc::invalid, take_message(error));
  gst_bin_add(GST_BIN(pipeline_.get()), source_);
  if (G_OBJECT_TYPE_NAME(source_) == std::string_view("GstRTSPSrc")) {
    g_object_set(source_, "latency", rtsp_latency_ms, nullptr);
    // UDP loses packets, and does not tell when the camera has gone.
    if (uri.starts_with("rtsp:"))
      gst_util_set_object_arg(G_OBJECT(source_), "protocols", "tcp");
  }
  if (lessons.is_endless && GST_IS_BASE_SRC(source_)) {
    gst_base_src_set_live(GST_BASE_SRC(source_), TRUE);
    gst_base_src_set_do_timestamp(GST_BASE_SRC(source_), TRUE);
  }
  sink_ = add_sink(cat(settings_.directory, '/', name_));
  // With a GPU named, it has its context before the decoder looks for one. A file that stands still
  // for a join has nothing but its last frame for a model that comes later.
  g_object_set(sink_, "cuda-device-id", settings_.has_gpu ? 0 : -1, "keep-last", TRUE, nullptr);
  add_probe(
      sink_, "sink", GST_PAD_PROBE_TYPE_BUFFER,
      [](GstPad*, GstPadProbeInfo*, gpointer self) {
        static_cast<CameraPipeline*>(self)->last_frame_ = Clock::now();
        return GST_PAD_PROBE_OK;
      },
      this);
  on_each_pad<&CameraPipeline::take_source_pad>(source_);

  // A live source sends nothing until it plays.
  const GstStateChangeReturn paused = gst_element_set_state(pipeline_.get(), GST_STATE_PAUSED);
  is_live_ = paused == GST_STATE_CHANGE_NO_PREROLL;
  g_object_set(sink_, "sync", gboolean{!is_live_}, nullptr);
  if (paused == GST_STATE_CHANGE_FAILURE ||
      gst_element_set_state(pipeline_.get(), GST_STATE_PLAYING) == GST_STATE_CHANGE_FAILURE)
    fail("it does not start");
}

Ref<GstMessage> CameraPipeline::next_message(Duration timeout) const {
  constexpr auto types =
      GstMessageType(GST_MESSAGE_EOS | GST_MESSAGE_ERROR | GST_MESSAGE_WARNING | GST_MESSAGE_INFO);
  return Ref<GstMessage>(
      gst_bus_timed_pop_filtered(GST_ELEMENT_BUS(pipeline_.get()), timeout.count(), types));
}

void CameraPipeline::fail(const std::string& why) const {
  post(source_, GST_MESSAGE_ERROR, why);
}

// A decoder may only return an error, which an element before it then posts.
void CameraPipeline::learn_from(GstMessage* error) const {
  GstElementFactory* factory =
      GST_IS_ELEMENT(error->src) ? gst_element_get_factory(GST_ELEMENT(error->src)) : nullptr;
  const GstStructure* details = nullptr;
  gst_message_parse_error_details(error, &details);
  const bool is_returned = details && gst_structure_has_field(details, "flow-return");
  if (uses_nvdec_ && last_frame() == Time() && (is_returned || (factory && is_nvcodecs(factory))))
    lessons_.nvdec_fails = true;
}

GstElement* CameraPipeline::add(const char* factory) const {
  GstElement* element = gst_element_factory_make(factory, nullptr);
  if (!element)
    throw Error(Errc::system, "GStreamer has no ", factory, "; run cudaipc doctor");
  gst_bin_add(GST_BIN(pipeline_.get()), element);
  return element;
}

GstElement* CameraPipeline::add_sink(const std::string& address) const {
  GstElement* sink = add("cudapoolsink");
  g_object_set(sink, "address", address.c_str(), nullptr);
  gst_util_set_object_arg(G_OBJECT(sink), "backend", settings_.has_gpu ? "auto" : "host");
  // A decoder works on its pool's stream, and a frame must not wait for the other cameras.
  gst_util_set_object_arg(G_OBJECT(sink), "fence", "stream");
  return sink;
}

template <void (CameraPipeline::*take)(GstPad*)>
void CameraPipeline::on_each_pad(GstElement* element) {
  const auto guarded = +[](GstElement*, GstPad* pad, gpointer data) -> gboolean {
    auto* self = static_cast<CameraPipeline*>(data);
    try {
      (self->*take)(pad);
    } catch (const std::exception& error) {
      self->fail(error.what());
    }
    return TRUE;
  };
  g_signal_connect(element, "pad-added", G_CALLBACK(guarded), this);
  gst_element_foreach_src_pad(element, guarded, this);
}

void CameraPipeline::take_source_pad(GstPad* pad) {
  // A parser would fail for a stream that it has no plugin for, such as a camera's metadata.
  if (const Ref<GstCaps> caps = caps_at(pad); media_type_of(caps.get()) == "application/x-rtp") {
    const char* media = gst_structure_get_string(gst_caps_get_structure(caps.get(), 0), "media");
    if (media && media != std::string_view("video"))
      return discard(pad);
  }
  GstElement* parser = add("parsebin");
  on_each_pad<&CameraPipeline::take_stream>(parser);
  link_pad(pad, parser);
}

// Each element is started before the one that feeds it.
void CameraPipeline::take_stream(GstPad* pad) {
  const Ref<GstCaps> caps = caps_at(pad);
  const std::string_view type = media_type_of(caps.get());
  if (!(type.starts_with("video/") || type.starts_with("image/")) || has_video_.exchange(true))
    return discard(pad);

  if (!is_local_ && GST_IS_BASE_SRC(source_) && !gst_base_src_is_live(GST_BASE_SRC(source_)) &&
      !has_length(source_)) {
    lessons_.is_endless = true;
    throw Error(Errc::format, "the stream has no length, and so is taken for a camera");
  }

  GstElement* decoder = type == "video/x-raw" ? nullptr : add_decoder(caps.get());
  if (decoder)
    link_elements(decoder, sink_);
  GstElement* queue = add("queue");
  g_object_set(queue, "max-size-time", 2 * GST_SECOND, "max-size-bytes", 64U << 20U, nullptr);
  link_elements(queue, decoder ? decoder : sink_);
  if (settings_.tick > Duration::zero()) {
    add_probe(
        queue, "src", GST_PAD_PROBE_TYPE_BUFFER,
        [](GstPad* output, GstPadProbeInfo*, gpointer self) {
          static_cast<CameraPipeline*>(self)->await_tick(GST_PAD_PARENT(output));
          return GST_PAD_PROBE_OK;
        },
        this);
  }

  GstElement* tee = add("tee");
  link_elements(tee, queue);
  if (decoder && settings_.history > Duration::zero()) {
    GstElement* sink = add_sink(cat(settings_.directory, '/', encoded_directory, '/', name_));
    g_object_set(sink, "history", seconds(settings_.history), "min-clients", 0U, "async", FALSE,
                 "sync", FALSE, nullptr);
    GstElement* its_queue = add("queue");
    link_elements(its_queue, sink);
    link_elements(tee, its_queue);
  }
  add_probe(
      tee, "sink", GST_PAD_PROBE_TYPE_EVENT_DOWNSTREAM,
      [](GstPad*, GstPadProbeInfo* info, gpointer data) {
        const auto* self = static_cast<CameraPipeline*>(data);
        // This event has the URI.
        if (gst_event_has_name(GST_EVENT(info->data), "http-headers"))
          return GST_PAD_PROBE_DROP;
        if (!self->is_live_ || GST_EVENT_TYPE(info->data) != GST_EVENT_EOS)
          return GST_PAD_PROBE_OK;
        self->fail("the camera has ended its stream");
        return GST_PAD_PROBE_DROP;
      },
      this);
  link_pad(pad, tee);
}

GstElement* CameraPipeline::add_decoder(GstCaps* caps) {
  GList* all =
      gst_element_factory_list_get_elements(GST_ELEMENT_FACTORY_TYPE_DECODER, GST_RANK_MARGINAL);
  all = g_list_sort(all, gst_plugin_feature_rank_compare_func);
  std::vector<Ref<GstElementFactory>> fitting;
  for (const GList* item = all; item; item = item->next) {
    if (auto* factory = GST_ELEMENT_FACTORY(item->data);
        gst_element_factory_can_sink_any_caps(factory, caps))
      fitting.emplace_back(GST_ELEMENT_FACTORY(gst_object_ref(factory)));
  }
  gst_plugin_feature_list_free(all);
  std::stable_partition(fitting.begin(), fitting.end(), [this](const auto& one) {
    return is_nvcodecs(one.get()) != avoids_nvdec_;
  });
  if (fitting.empty())
    throw Error(Errc::format, "GStreamer has no decoder for this ", media_type_of(caps),
                "; install its libav plugin");

  const Ref<GstElementFactory>& factory = fitting.front();
  GstElement* decoder = add(GST_OBJECT_NAME(factory.get()));
  uses_nvdec_ = is_nvcodecs(factory.get());
  const std::lock_guard lock(shared_context.opening);
  if (gst_element_set_state(decoder, GST_STATE_READY) == GST_STATE_CHANGE_FAILURE) {
    lessons_.nvdec_fails = uses_nvdec_.load();
    throw Error(Errc::system, "the decoder ", GST_OBJECT_NAME(factory.get()), " does not start");
  }
  if (settings_.has_gpu && !uses_nvdec_) {
    post(decoder, GST_MESSAGE_WARNING,
         cat("decoding with ", GST_OBJECT_NAME(factory.get()),
             " and copying each frame, since NVDEC cannot be used for this ", media_type_of(caps)));
  }
  return decoder;
}

// A GPU leaves the model for each frame that it decodes, and for a burst of them only once.
void CameraPipeline::await_tick(GstElement* queue) {
  if (!is_live_)
    return;
  if (due_ > 0) {
    --due_;
    return;
  }
  const Time now = Clock::now();
  std::this_thread::sleep_until(now + (settings_.tick - now.time_since_epoch() % settings_.tick));
  g_object_get(queue, "current-level-buffers", &due_, nullptr);
}

}  // namespace cudaipc::command
