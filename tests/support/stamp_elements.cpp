// SPDX-License-Identifier: LGPL-2.1-or-later
// stampsrc: id, and fps (0 is unpaced, anything else live). It writes into the pool that downstream
// proposes, with stamp_caps() unless downstream names a size.
//
// stampsink: hold (how many of the newest frames it keeps, and checks again on letting go), delay
// in microseconds, and counts. A wrong frame, or a gap without DISCONT, is an error on the bus.

#include <gst/base/gstbasesink.h>
#include <gst/base/gstpushsrc.h>

#include <atomic>
#include <deque>
#include <mutex>

#include "support/stamp.h"

#ifdef HAVE_GSTCUDA
#include <gst/cuda/gstcuda.h>
#endif

using namespace cudaipc::test;

namespace {

enum : guint { first_property = 1, second_property, counts_property };

void install_uint(gpointer klass, guint id, const char* name) {
  g_object_class_install_property(
      G_OBJECT_CLASS(klass), id,
      g_param_spec_uint(name, nullptr, nullptr, 0, G_MAXINT, 0, G_PARAM_WRITABLE));
}

void describe(gpointer klass, const char* pad, GstPadDirection direction) {
  gst_element_class_set_static_metadata(GST_ELEMENT_CLASS(klass), "Stamp", "Test", "Stamp",
                                        "Tests");
  gst_element_class_add_pad_template(
      GST_ELEMENT_CLASS(klass),
      gst_pad_template_new(pad, direction, GST_PAD_ALWAYS,
                           adopt(gst_caps_from_string("video/x-raw(ANY),format=RGBA")).get()));
}

struct StampSrc {
  GstPushSrc parent;
  guint id;
  guint fps;
  guint64 count;
  GstClockTime start;
};
using StampSrcClass = GstPushSrcClass;
G_DEFINE_TYPE(StampSrc, stamp_src, GST_TYPE_PUSH_SRC)

gboolean decide_allocation(GstBaseSrc* /*base*/, GstQuery* query) {
  GstCaps* caps = nullptr;
  GstBufferPool* pool = nullptr;
  gst_query_parse_allocation(query, &caps, nullptr);
  if (gst_query_get_n_allocation_pools(query) == 0)
    gst_query_add_allocation_pool(query, nullptr, 0, 0, 0);
  gst_query_parse_nth_allocation_pool(query, 0, &pool, nullptr, nullptr, nullptr);
#ifdef HAVE_GSTCUDA
  if (!pool && gst_caps_features_contains(gst_caps_get_features(caps, 0), "memory:CUDAMemory"))
    pool = gst_cuda_buffer_pool_new(GST_CUDA_CONTEXT(Machine::get().context()));
#endif
  const Ref<GstBufferPool> chosen(pool ? pool : gst_video_buffer_pool_new());
  GstVideoInfo info;
  gst_video_info_from_caps(&info, caps);
  GstStructure* config = gst_buffer_pool_get_config(chosen.get());
  gst_buffer_pool_config_set_params(config, caps, info.size, 0, 0);
  gst_buffer_pool_config_add_option(config, GST_BUFFER_POOL_OPTION_VIDEO_META);
  gst_query_set_nth_allocation_pool(query, 0, chosen.get(), info.size, 0, 0);
  return gst_buffer_pool_set_config(chosen.get(), config);
}

GstFlowReturn fill(GstPushSrc* base, GstBuffer* buffer) {
  auto& self = *reinterpret_cast<StampSrc*>(base);
  if (self.count == 0 && self.fps > 0)
    self.start = gst_element_get_current_running_time(GST_ELEMENT(base));
  const GstClockTime period = GST_SECOND / (self.fps > 0 ? self.fps : 30);
  GST_BUFFER_PTS(buffer) = self.start + self.count * period;
  GST_BUFFER_DURATION(buffer) = period;
  GST_BUFFER_OFFSET(buffer) = self.count;
  write_stamp(buffer, self.id << 24U | (self.count++ & 0xffffffU));
  return GST_FLOW_OK;
}

void stamp_src_class_init(StampSrcClass* klass) {
  G_OBJECT_CLASS(klass)->set_property = [](GObject* object, guint id, const GValue* value,
                                           GParamSpec*) {
    auto& self = *reinterpret_cast<StampSrc*>(object);
    (id == first_property ? self.id : self.fps) = g_value_get_uint(value);
    gst_base_src_set_live(GST_BASE_SRC(object), self.fps > 0);
  };
  install_uint(klass, first_property, "id");
  install_uint(klass, second_property, "fps");
  describe(klass, "src", GST_PAD_SRC);
  klass->fill = fill;
  klass->parent_class.query = [](GstBaseSrc* base, GstQuery* query) -> gboolean {
    if (GST_QUERY_TYPE(query) != GST_QUERY_LATENCY)
      return GST_BASE_SRC_CLASS(stamp_src_parent_class)->query(base, query);
    gst_query_set_latency(query, gst_base_src_is_live(base), 0, GST_CLOCK_TIME_NONE);
    return TRUE;
  };
  klass->parent_class.fixate = [](GstBaseSrc*, GstCaps* caps) {
    if (gst_structure_has_field(gst_caps_get_structure(caps, 0), "width"))
      return gst_caps_fixate(caps);
    gst_caps_unref(caps);
    return gst_caps_from_string(stamp_caps().c_str());
  };
  klass->parent_class.decide_allocation = decide_allocation;
  klass->parent_class.start = [](GstBaseSrc* base) -> gboolean {
    reinterpret_cast<StampSrc*>(base)->count = 0;
    return TRUE;
  };
}

void stamp_src_init(StampSrc* self) {
  gst_base_src_set_format(GST_BASE_SRC(self), GST_FORMAT_TIME);
}

struct Tally {
  std::mutex mutex;  // Guards all but `delay`.
  std::atomic<guint> delay{0};
  guint hold = 0;
  std::deque<Ref<GstBuffer>> held;
  guint64 frames = 0;
  guint64 gaps = 0;
  guint64 wrong = 0;
  guint64 backwards = 0;
  guint stamp = 0;
  guint width = 0;
  GstClockTime pts = 0;
};

struct StampSink {
  GstBaseSink parent;
  Tally* tally;
};
using StampSinkClass = GstBaseSinkClass;
G_DEFINE_TYPE(StampSink, stamp_sink, GST_TYPE_BASE_SINK)

Tally& tally_of(gpointer sink) {
  return *static_cast<StampSink*>(sink)->tally;
}

void complain(gpointer sink, const char* text) {
  ++tally_of(sink).wrong;
  gst_element_message_full(GST_ELEMENT(sink), GST_MESSAGE_ERROR, GST_STREAM_ERROR,
                           GST_STREAM_ERROR_FAILED, g_strdup(text), nullptr, __FILE__, "",
                           __LINE__);
}

void check(gpointer sink, GstBuffer* buffer) {
  if (read_stamp(buffer) != GST_BUFFER_OFFSET_END(buffer))
    complain(sink, "wrong frame: its pixels are not its stamp");
}

void let_go(gpointer sink, size_t keep) {
  for (auto& held = tally_of(sink).held; held.size() > keep; held.pop_front())
    check(sink, held.front().get());
}

GstFlowReturn render(GstBaseSink* sink, GstBuffer* buffer) {
  Tally& tally = tally_of(sink);
  if (tally.delay > 0)
    g_usleep(tally.delay);
  const std::lock_guard lock(tally.mutex);
  check(sink, buffer);
  const auto stamp = static_cast<guint>(GST_BUFFER_OFFSET_END(buffer));
  if (tally.frames++ > 0 && ((stamp - tally.stamp) & 0xffffffU) != 1) {
    ++tally.gaps;
    if (!GST_BUFFER_IS_DISCONT(buffer))
      complain(sink, "wrong frame: it follows a gap, and is not flagged DISCONT");
  }
  tally.stamp = stamp;
  tally.width = gst_buffer_get_video_meta(buffer)->width;
  tally.backwards +=
      GST_BUFFER_PTS(buffer) < std::exchange(tally.pts, GST_BUFFER_PTS(buffer)) ? 1 : 0;
  if (tally.hold > 0)
    tally.held.emplace_back(gst_buffer_ref(buffer));
  let_go(sink, tally.hold);
  return GST_FLOW_OK;
}

void stamp_sink_class_init(StampSinkClass* klass) {
  auto* object_class = G_OBJECT_CLASS(klass);
  object_class->set_property = [](GObject* object, guint id, const GValue* value, GParamSpec*) {
    Tally& tally = tally_of(object);
    const std::lock_guard lock(tally.mutex);
    if (id == second_property)
      tally.delay = g_value_get_uint(value);
    else
      let_go(object, tally.hold = g_value_get_uint(value));
  };
  object_class->get_property = [](GObject* object, guint, GValue* value, GParamSpec*) {
    Tally& tally = tally_of(object);
    const std::lock_guard lock(tally.mutex);
    g_value_take_boxed(
        value, gst_structure_new("counts", "frames", G_TYPE_UINT64, tally.frames, "gaps",
                                 G_TYPE_UINT64, tally.gaps, "wrong", G_TYPE_UINT64, tally.wrong,
                                 "backwards", G_TYPE_UINT64, tally.backwards, "held", G_TYPE_UINT64,
                                 guint64{tally.held.size()}, "producer", G_TYPE_UINT,
                                 tally.stamp >> 24U, "width", G_TYPE_UINT, tally.width, nullptr));
  };
  object_class->finalize = [](GObject* object) {
    delete &tally_of(object);
    G_OBJECT_CLASS(stamp_sink_parent_class)->finalize(object);
  };
  install_uint(klass, first_property, "hold");
  install_uint(klass, second_property, "delay");
  g_object_class_override_property(object_class, counts_property, "stats");
  describe(klass, "sink", GST_PAD_SINK);
  klass->render = render;
  klass->stop = [](GstBaseSink* sink) -> gboolean {
    const std::lock_guard lock(tally_of(sink).mutex);
    let_go(sink, 0);
    return TRUE;
  };
  klass->propose_allocation = [](GstBaseSink*, GstQuery* query) -> gboolean {
    gst_query_add_allocation_meta(query, GST_VIDEO_META_API_TYPE, nullptr);
    return TRUE;
  };
}

void stamp_sink_init(StampSink* self) {
  self->tally = new Tally;
  g_object_set(self, "sync", FALSE, "enable-last-sample", FALSE, nullptr);
}

}  // namespace

void cudaipc::test::register_stamp_elements() {
  gst_element_register(nullptr, "stampsrc", GST_RANK_NONE, stamp_src_get_type());
  gst_element_register(nullptr, "stampsink", GST_RANK_NONE, stamp_sink_get_type());
}
