// SPDX-License-Identifier: LGPL-2.1-or-later
#include "benchmark/metas.h"

#include <gst/video/video.h>

#ifdef HAVE_ANALYTICS
#include <gst/analytics/analytics.h>
#endif

#include <array>

namespace cudaipc::test {
namespace {

constexpr const char* custom_name = "BenchmarkMeta";

GQuark label(int index) {
  return g_quark_from_static_string(std::array{"person", "car", "bicycle"}.at(index % 3));
}

}  // namespace

void register_metas() {
  std::array<const char*, 1> no_tags{};
  gst_meta_register_custom(custom_name, no_tags.data(), nullptr, nullptr, nullptr);
}

void add_custom_meta(GstBuffer* buffer, int number) {
  gst_structure_set(gst_custom_meta_get_structure(gst_buffer_add_custom_meta(buffer, custom_name)),
                    "camera", G_TYPE_INT, 7, "number", G_TYPE_INT, number, nullptr);
}

bool has_custom_meta(GstBuffer* buffer) {
  GstCustomMeta* meta = gst_buffer_get_custom_meta(buffer, custom_name);
  return meta && gst_structure_n_fields(gst_custom_meta_get_structure(meta)) == 2;
}

#ifdef HAVE_ANALYTICS

void add_detections(GstBuffer* buffer, int count) {
  GstAnalyticsRelationMeta* meta = gst_buffer_add_analytics_relation_meta(buffer);
  GstAnalyticsODMtd added;
  for (int i = 0; i < count; ++i)
    gst_analytics_relation_meta_add_od_mtd(meta, label(i), i, i, 64, 64, 0.9F, &added);
}

int count_detections(GstBuffer* buffer) {
  GstAnalyticsRelationMeta* meta = gst_buffer_get_analytics_relation_meta(buffer);
  return meta ? static_cast<int>(gst_analytics_relation_get_length(meta)) : 0;
}

#else

void add_detections(GstBuffer* buffer, int count) {
  for (int i = 0; i < count; ++i)
    gst_buffer_add_video_region_of_interest_meta_id(buffer, label(i), i, i, 64, 64);
}

int count_detections(GstBuffer* buffer) {
  return static_cast<int>(
      gst_buffer_get_n_meta(buffer, GST_VIDEO_REGION_OF_INTEREST_META_API_TYPE));
}

#endif

}  // namespace cudaipc::test
