// SPDX-License-Identifier: LGPL-2.1-or-later
// Times, flags and metas arrive as they were sent.

#include <atomic>

#include "check/pipelines.h"

#ifdef HAVE_ANALYTICS
#include <gst/analytics/analytics.h>
#endif

namespace cudaipc::test::metas_suite {

namespace {

Ref<GstBuffer> through_the_link(const std::function<void(GstBuffer*)>& annotate) {
  Link link("lossless=true timestamp-mode=original");
  Ref<GstBuffer> buffer = link.sender.stamped(1);
  annotate(buffer.get());
  CHECK_EQ(link.sender.push(std::move(buffer)), GST_FLOW_OK);
  return link.receiver.pull();
}

Ref<GstStructure> structure(const char* text) {
  return adopt(gst_structure_from_string(text, nullptr));
}

GstStructure* add_custom(GstBuffer* buffer, const char* name) {
  std::array<const char*, 1> tags{};
  if (!gst_meta_get_info(name))
    gst_meta_register_custom(name, tags.data(), nullptr, nullptr, nullptr);
  return gst_custom_meta_get_structure(gst_buffer_add_custom_meta(buffer, name));
}

}  // namespace

TEST(times_offsets_and_flags_cross_even_where_they_are_unset) {
  constexpr GstClockTime none = GST_CLOCK_TIME_NONE;
  Link link("lossless=true timestamp-mode=original");
  link.sender.set_caps("video/x-test");
  using Fields = std::array<guint64, 6>;
  for (const Fields& fields :
       {Fields{none, none, none, none, none, GST_BUFFER_FLAG_DISCONT},
        Fields{none, 5, 6, 7, 8, GST_BUFFER_FLAG_MARKER},
        Fields{9, none, none, 0, 1, GST_BUFFER_FLAG_DELTA_UNIT | GST_BUFFER_FLAG_DROPPABLE},
        Fields{30, 20, 0, 2, 3, guint{GST_VIDEO_BUFFER_FLAG_TFF} | GST_BUFFER_FLAG_GAP}}) {
    Ref<GstBuffer> b = buffer_of("x");
    std::tie(b->pts, b->dts, b->duration, b->offset, b->offset_end, GST_BUFFER_FLAGS(b.get())) =
        std::tuple_cat(fields);
    link.sender.push(std::move(b));
    b = link.receiver.pull();
    CHECK(fields == Fields{b->pts, b->dts, b->duration, b->offset, b->offset_end,
                           GST_BUFFER_FLAGS(b.get()) & ~guint{GST_BUFFER_FLAG_TAG_MEMORY}});
  }
}

TEST(regions_of_interest_cross_with_their_parameters) {
  const char* detection =
      "detection,confidence=(double)0.123456789012,label=(string)\"a "
      "\\\"cat\\\"\",box=(float)<0.1,0.2>";
  const Ref<GstBuffer> got = through_the_link([&](GstBuffer* buffer) {
    auto* roi = gst_buffer_add_video_region_of_interest_meta(buffer, "face", 1, 2, 3, 4);
    roi->id = 7;
    roi->parent_id = 9;
    gst_video_region_of_interest_meta_add_param(roi, structure(detection).release());
    gst_buffer_add_video_region_of_interest_meta(buffer, "hand", 5, 6, 7, 8)->id = 8;
  });
  auto* roi = gst_buffer_get_video_region_of_interest_meta_id(got.get(), 7);
  CHECK(roi && roi->parent_id == 9 && roi->x == 1 && roi->y == 2 && roi->w == 3 && roi->h == 4);
  CHECK_EQ(roi->roi_type, g_quark_from_string("face"));
  CHECK(gst_structure_is_equal(gst_video_region_of_interest_meta_get_param(roi, "detection"),
                               structure(detection).get()));
  CHECK_EQ(gst_buffer_get_video_region_of_interest_meta_id(got.get(), 8)->w, 7);
}

TEST(crop_timecode_captions_and_reference_timestamps_cross) {
  const std::array<guint8, 3> caption{0xfc, 0x94, 0x20};
  const Ref<GstCaps> ntp(gst_caps_from_string("timestamp/x-ntp,port=123"));
  const Ref<GstBuffer> got = through_the_link([&](GstBuffer* buffer) {
    GstVideoCropMeta* crop = gst_buffer_add_video_crop_meta(buffer);
    std::tie(crop->x, crop->y, crop->width, crop->height) = std::tuple(2, 4, 20, 10);
    GDateTime* jam = g_date_time_new_from_unix_utc(1700000000);
    gst_buffer_add_video_time_code_meta_full(buffer, 30000, 1001, jam,
                                             GST_VIDEO_TIME_CODE_FLAGS_DROP_FRAME, 1, 2, 3, 4, 0);
    g_date_time_unref(jam);
    gst_buffer_add_video_caption_meta(buffer, GST_VIDEO_CAPTION_TYPE_CEA708_RAW, caption.data(),
                                      caption.size());
    gst_buffer_add_reference_timestamp_meta(buffer, ntp.get(), 11, 12);
  });
  const GstVideoCropMeta* crop = gst_buffer_get_video_crop_meta(got.get());
  CHECK(crop && crop->x == 2 && crop->y == 4 && crop->width == 20 && crop->height == 10);
  const GstVideoTimeCode& code = gst_buffer_get_video_time_code_meta(got.get())->tc;
  CHECK_EQ(take_string(gst_video_time_code_to_string(&code)), "01:02:03;04");
  CHECK_EQ(g_date_time_to_unix(code.config.latest_daily_jam), 1700000000);
  const GstVideoCaptionMeta* captions = gst_buffer_get_video_caption_meta(got.get());
  CHECK(captions->caption_type == GST_VIDEO_CAPTION_TYPE_CEA708_RAW &&
        std::ranges::equal(std::span(captions->data, captions->size), caption));
  const auto* reference = gst_buffer_get_reference_timestamp_meta(got.get(), ntp.get());
  CHECK(reference && reference->timestamp == 11 && reference->duration == 12);
}

TEST(a_custom_meta_crosses_even_when_it_is_larger_than_a_socket_message) {
  std::string large;
  for (int i = 0; i < 300000; ++i)
    large += "{\"a\":[1]},";
  const Ref<GstBuffer> got = through_the_link([&](GstBuffer* buffer) {
    gst_structure_set(add_custom(buffer, "TestMeta"), "json", G_TYPE_STRING, large.c_str(), "count",
                      G_TYPE_UINT64, G_MAXUINT64, nullptr);
  });
  const GstStructure* fields =
      gst_custom_meta_get_structure(gst_buffer_get_custom_meta(got.get(), "TestMeta"));
  guint64 count = 0;
  CHECK(gst_structure_get_string(fields, "json") == large);
  CHECK(gst_structure_get_uint64(fields, "count", &count) && count == G_MAXUINT64);
}

TEST(a_custom_meta_crosses_to_a_process_that_has_not_registered_it) {
  Sender sender("min-clients=1");
  sender.set_caps("video/x-test");
  const std::string relay = cat(environment("CUDAIPC_BUILD_DIR"), "/tests/peer --exit-on-eos '",
                                src("lossless=true timestamp-mode=original"), "! ",
                                sink("min-clients=1 sync=false address=" + address("second")), "'");
  FILE* process = popen((relay + " >/dev/null").c_str(), "we");  // NOLINT(cert-env33-c)
  Receiver receiver("lossless=true address=" + address("second"));
  Ref<GstBuffer> buffer = buffer_of("x");
  gst_structure_set(add_custom(buffer.get(), "StrangeMeta"), "answer", G_TYPE_INT, 42, nullptr);
  sender.push(std::move(buffer));
  sender.send(gst_event_new_eos());

  buffer = receiver.pull();
  CHECK(gst_structure_is_equal(
      gst_custom_meta_get_structure(gst_buffer_get_custom_meta(buffer.get(), "StrangeMeta")),
      structure("StrangeMeta,answer=42").get()));
  buffer.reset();
  CHECK_EQ(pclose(process), 0);
}

TEST(a_meta_that_cannot_cross_is_one_warning_by_name) {
  static std::atomic<int> logged = 0;
  gst_debug_remove_log_function(gst_debug_log_default);
  gst_debug_set_threshold_for_name("cudaipc", GST_LEVEL_WARNING);
  const GstLogFunction listen = [](GstDebugCategory*, GstDebugLevel, const char*, const char*, int,
                                   GObject*, GstDebugMessage* message, gpointer) {
    logged += strstr(gst_debug_message_get(message), "'PointerMeta' cannot cross") ? 1 : 0;
  };
  gst_debug_add_log_function(listen, nullptr, nullptr);
  Link link;
  for (uint32_t stamp = 0; stamp < 3; ++stamp) {
    Ref<GstBuffer> buffer = link.sender.stamped(stamp);
    gst_structure_set(add_custom(buffer.get(), "PointerMeta"), "pointer", G_TYPE_POINTER, &link,
                      nullptr);
    link.sender.push(std::move(buffer));
    CHECK(!gst_buffer_get_custom_meta(link.receiver.pull().get(), "PointerMeta"));
  }
  CHECK_EQ(logged.load(), 1);
  link.sender.set_state(GST_STATE_NULL);
  CHECK_SAYS(link.sender.await_warning(), "'PointerMeta' cannot cross");
  CHECK_EQ(link.sender.count(GST_MESSAGE_WARNING), 0);
}

#if GST_CHECK_VERSION(1, 24, 0)
TEST(a_meta_with_its_own_serializer_crosses) {
  struct Own {
    GstMeta meta;
    guint8 value;
  };
  std::array<const char*, 1> tags{};
  GstMetaInfo* info = gst_meta_info_new(gst_meta_api_type_register("OwnMetaAPI", tags.data()),
                                        "OwnMeta", sizeof(Own));
  info->init_func = [](GstMeta*, gpointer, GstBuffer*) -> gboolean { return TRUE; };
  info->serialize_func = [](const GstMeta* meta, GstByteArrayInterface* out, guint8*) {
    return gst_byte_array_interface_append_data(out, &reinterpret_cast<const Own*>(meta)->value, 1);
  };
  info->deserialize_func = [](const GstMetaInfo* kind, GstBuffer* buffer, const guint8* data, gsize,
                              guint8) {
    GstMeta* meta = gst_buffer_add_meta(buffer, kind, nullptr);
    reinterpret_cast<Own*>(meta)->value = *data;
    return meta;
  };
  const GstMetaInfo* registered = gst_meta_info_register(info);
  const Ref<GstBuffer> got = through_the_link([&](GstBuffer* buffer) {
    reinterpret_cast<Own*>(gst_buffer_add_meta(buffer, registered, nullptr))->value = 77;
  });
  CHECK_EQ(reinterpret_cast<Own*>(gst_buffer_get_meta(got.get(), registered->api))->value, 77);
}
#endif

#ifdef HAVE_ANALYTICS
TEST(detections_classifications_and_tracks_cross_with_their_relations) {
  GstAnalyticsMtd box{};
  GstAnalyticsMtd classes{};
  GstAnalyticsMtd track{};
  const Ref<GstBuffer> got = through_the_link([&](GstBuffer* buffer) {
    GstAnalyticsRelationMeta* meta = gst_buffer_add_analytics_relation_meta(buffer);
    std::array levels{0.7F, 0.2F};
    std::array labels{g_quark_from_string("cat"), g_quark_from_string("dog")};
    gst_analytics_relation_meta_add_od_mtd(meta, g_quark_from_string("animal"), 1, 2, 3, 4, 0.9F,
                                           &box);
    gst_analytics_relation_meta_add_cls_mtd(meta, 2, levels.data(), labels.data(), &classes);
    gst_analytics_relation_meta_add_tracking_mtd(meta, 55, 100, &track);
    gst_analytics_tracking_mtd_update_last_seen(&track, 200);
    gst_analytics_tracking_mtd_set_lost(&track);
    gst_analytics_relation_meta_set_relation(meta, GST_ANALYTICS_REL_TYPE_CONTAIN, box.id,
                                             classes.id);
    gst_analytics_relation_meta_set_relation(meta, GST_ANALYTICS_REL_TYPE_RELATE_TO, track.id,
                                             box.id);
  });
  GstAnalyticsRelationMeta* meta = box.meta = classes.meta = track.meta =
      gst_buffer_get_analytics_relation_meta(got.get());
  CHECK(meta && gst_analytics_relation_get_length(meta) == 3);

  std::array<gint, 4> at{};
  float confidence = 0;
  gst_analytics_od_mtd_get_location(&box, &at.at(0), &at.at(1), &at.at(2), &at.at(3), &confidence);
  CHECK(at == std::array{1, 2, 3, 4} && confidence == 0.9F);
  CHECK_EQ(gst_analytics_od_mtd_get_obj_type(&box), g_quark_from_string("animal"));
  CHECK_EQ(gst_analytics_cls_mtd_get_quark(&classes, 1), g_quark_from_string("dog"));
  CHECK_EQ(gst_analytics_cls_mtd_get_level(&classes, 1), 0.2F);
  std::array<guint64, 3> seen{};
  gboolean lost = FALSE;
  gst_analytics_tracking_mtd_get_info(&track, &seen.at(0), &seen.at(1), &seen.at(2), &lost);
  CHECK(seen == std::array<guint64, 3>{55, 100, 200} && lost);
  CHECK_EQ(gst_analytics_relation_meta_get_relation(meta, box.id, classes.id),
           GST_ANALYTICS_REL_TYPE_CONTAIN);
  CHECK_EQ(gst_analytics_relation_meta_get_relation(meta, track.id, box.id),
           GST_ANALYTICS_REL_TYPE_RELATE_TO);
  CHECK_EQ(gst_analytics_relation_meta_get_relation(meta, classes.id, box.id),
           GST_ANALYTICS_REL_TYPE_NONE);
}
#endif

}  // namespace cudaipc::test::metas_suite
