// SPDX-License-Identifier: LGPL-2.1-or-later
// Lanes made of real elements.

#include <gst/video/video.h>

#include <algorithm>
#include <optional>

#include "benchmark/lane.h"
#include "benchmark/metas.h"
#include "buffers/device_memory.h"
#include "os/clock.h"

namespace cudaipc::test {
namespace {

void* device_pointer(GstBuffer* buffer, GstMapFlags access) {
  GstMapInfo map;
  if (!gst_buffer_map(buffer, &map, GstMapFlags(access | gst::map_cuda)))
    g_error("cannot map a frame for CUDA");
  void* pointer = map.data;
  gst_buffer_unmap(buffer, &map);
  return pointer;
}

// Calls visit(row) for each row of an NV12 frame.
template <class Visit>
void visit_rows(GstBuffer* buffer, GstPad* pad, GstMapFlags access, const Visit& visit) {
  GstVideoInfo info;
  GstVideoFrame frame;
  if (!gst_video_info_from_caps(&info, adopt(gst_pad_get_current_caps(pad)).get()) ||
      !gst_video_frame_map(&frame, &info, buffer, access))
    g_error("cannot map a frame");
  for (int plane = 0; plane < 2; ++plane) {
    for (ptrdiff_t y = 0; y < info.height >> plane; ++y)
      visit(std::span(static_cast<uint8_t*>(frame.data[plane]) + y * frame.info.stride[plane],
                      info.width));
  }
  gst_video_frame_unmap(&frame);
}

class ElementLane : public Lane {
 public:
  explicit ElementLane(const Settings& settings)
      : writes_(number_in(settings, "write") != 0),
        checks_(number_in(settings, "check") != 0),
        has_kernels_(number_in(settings, "kernels") != 0),
        has_meta_(number_in(settings, "meta") != 0),
        detections_(number_in(settings, "detections")) {
    GError* error = nullptr;
    GstElement* parsed = gst_parse_launch(settings.at("pipeline").c_str(), &error);
    if (error)
      g_error("%s", error->message);
    pipeline_.reset(
        GST_ELEMENT(gst_object_ref_sink(GST_IS_BIN(parsed) ? parsed : gst_pipeline_new(nullptr))));
    if (!GST_IS_BIN(parsed))
      gst_bin_add(GST_BIN(pipeline_.get()), parsed);
    Machine::get().share_context_with(pipeline_.get());
    link_.reset(gst_bin_get_by_name(GST_BIN(pipeline_.get()), "link"));

    if (settings.contains("caps"))
      feed(settings.at("caps"));
    else if (number_in(settings, "stage"))
      play();
    else
      watch(number_in(settings, "paused") ? GST_STATE_PAUSED : GST_STATE_PLAYING);
    if (settings.contains("caps") && number_in(settings, "busy"))
      other_work_ = keep_context_busy();
  }

  ~ElementLane() override {
    other_work_ = {};
    next_.reset();
    gst_element_set_state(pipeline_.get(), GST_STATE_NULL);
    if (pool_)
      gst_buffer_pool_set_active(pool_.get(), FALSE);
  }

  void prepare() override {
    GstBuffer* buffer = nullptr;
    if (gst_buffer_pool_acquire_buffer(pool_.get(), &buffer, nullptr) != GST_FLOW_OK)
      g_error("no buffer from the pool");
    next_.reset(buffer);
    GST_BUFFER_PTS(buffer) = gst_element_get_current_running_time(link_.get());
    ++last_value_;
    if (has_meta_)
      add_custom_meta(buffer, last_value_);
    if (detections_ > 0)
      add_detections(buffer, detections_);
    if (writes_)
      write_pixels(device_pointer(buffer, GST_MAP_WRITE), gst_buffer_get_size(buffer));
    if (checks_)
      visit_rows(buffer, pad_.get(), GST_MAP_WRITE,
                 [&](auto row) { std::ranges::fill(row, last_value_); });
  }

  void send() override {
    timed([this] {
      if (has_kernels_) {
        launch_writer(device_pointer(next_.get(), GST_MAP_WRITE));
        // nvcodec's sink does not wait for a stream that is not the memory's own.
        if (plugin() != "cudaipc")
          finish_kernels();
      }
      if (const GstFlowReturn flow = gst_pad_push(pad_.get(), next_.release()); flow != GST_FLOW_OK)
        g_error("the push failed: %s", gst_flow_get_name(flow));
    });
  }

  void play() final { gst_element_set_state(pipeline_.get(), GST_STATE_PLAYING); }

  std::string plugin() const override {
    return gst_plugin_feature_get_plugin_name(
        GST_PLUGIN_FEATURE(gst_element_get_factory(link_.get())));
  }

  std::string stats() const override {
    GstStructure* fields = nullptr;
    if (plugin() == "cudaipc")
      g_object_get(link_.get(), "stats", &fields, nullptr);
    return fields ? take_string(gst_structure_to_string(adopt(fields).get())) : "";
  }

 private:
  void feed(const std::string& description) {
    pad_.reset(GST_PAD(gst_object_ref_sink(gst_pad_new("feed", GST_PAD_SRC))));
    // As a camera does.
    gst_pad_set_query_function(pad_.get(), [](GstPad*, GstObject*, GstQuery* query) -> gboolean {
      if (GST_QUERY_TYPE(query) != GST_QUERY_LATENCY)
        return FALSE;
      gst_query_set_latency(query, TRUE, 0, GST_CLOCK_TIME_NONE);
      return TRUE;
    });
    gst_pad_link_full(pad_.get(), adopt(gst_element_get_static_pad(link_.get(), "sink")).get(),
                      GST_PAD_LINK_CHECK_NOTHING);
    gst_pad_set_active(pad_.get(), TRUE);
    gst_element_set_state(pipeline_.get(), GST_STATE_PLAYING);

    const Ref<GstCaps> caps(gst_caps_from_string(description.c_str()));
    GstSegment segment;
    gst_segment_init(&segment, GST_FORMAT_TIME);
    for (GstEvent* event : {gst_event_new_stream_start("benchmark"), gst_event_new_caps(caps.get()),
                            gst_event_new_segment(&segment)})
      gst_pad_push_event(pad_.get(), event);

    // Each sink gets the memory that it asks for: a pool, or in shmsink's case an allocator.
    const Ref<GstQuery> query(gst_query_new_allocation(caps.get(), TRUE));
    gst_pad_peer_query(pad_.get(), query.get());
    GstBufferPool* pool = nullptr;
    GstAllocator* allocator = nullptr;
    if (gst_query_get_n_allocation_pools(query.get()) > 0)
      gst_query_parse_nth_allocation_pool(query.get(), 0, &pool, nullptr, nullptr, nullptr);
    if (gst_query_get_n_allocation_params(query.get()) > 0)
      gst_query_parse_nth_allocation_param(query.get(), 0, &allocator, nullptr);
    pool_.reset(pool ? pool : gst_video_buffer_pool_new());
    if (!pool) {
      GstVideoInfo info;
      gst_video_info_from_caps(&info, caps.get());
      GstStructure* config = gst_buffer_pool_get_config(pool_.get());
      gst_buffer_pool_config_set_params(config, caps.get(), info.size, 0, 64);
      gst_buffer_pool_config_set_allocator(config, allocator, nullptr);
      gst_buffer_pool_set_config(pool_.get(), config);
    }
    gst_clear_object(&allocator);
    gst_buffer_pool_set_active(pool_.get(), TRUE);
  }

  void watch(GstState state) {
    pad_.reset(gst_element_get_static_pad(link_.get(), "src"));
    const auto arrive = [](GstPad*, GstPadProbeInfo* info, gpointer self) {
      static_cast<ElementLane*>(self)->note(GST_PAD_PROBE_INFO_BUFFER(info));
      return GST_PAD_PROBE_OK;
    };
    if (pad_)
      gst_pad_add_probe(pad_.get(), GST_PAD_PROBE_TYPE_BUFFER, arrive, this, nullptr);
    gst_element_set_state(pipeline_.get(), state);
    if (state == GST_STATE_PAUSED)
      gst_element_get_state(pipeline_.get(), nullptr, nullptr, 10 * GST_SECOND);
  }

  void note(GstBuffer* buffer) {
    if (has_kernels_)
      run_reader(device_pointer(buffer, GST_MAP_READ));
    record([now = monotonic_ns()](Log& log) { log.times.push_back(now); });
    if ((has_meta_ && !has_custom_meta(buffer)) ||
        (detections_ > 0 && count_detections(buffer) != detections_))
      record([](Log& log) { ++log.wrong; });
    if (!checks_)
      return;
    // All of one value, and another than the last frame's.
    std::optional<uint8_t> value;
    bool is_right = true;
    visit_rows(buffer, pad_.get(), GST_MAP_READ, [&](auto row) {
      value = value.value_or(row[0]);
      is_right &= static_cast<size_t>(std::ranges::count(row, *value)) == row.size();
    });
    is_right &= value != std::exchange(last_value_, value.value_or(0));
    record([is_right](Log& log) { log.wrong += is_right ? 0 : 1; });
  }

  bool writes_;
  bool checks_;
  bool has_kernels_;
  bool has_meta_;
  int detections_;
  uint8_t last_value_ = 0;
  Ref<GstElement> pipeline_;
  Ref<GstElement> link_;
  Ref<GstPad> pad_;
  Ref<GstBufferPool> pool_;
  Ref<GstBuffer> next_;
  std::jthread other_work_;
};

}  // namespace

std::unique_ptr<Lane> element_lane(const Settings& settings) {
  return std::make_unique<ElementLane>(settings);
}

}  // namespace cudaipc::test
