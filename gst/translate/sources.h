// SPDX-License-Identifier: LGPL-2.1-or-later
// What feeds a sink. The liveness of a pipeline with one of our sources says only which timestamp
// mode that has, so the sink asks it for its producer's terms.
#pragma once

#include <gst/base/gstbasesrc.h>

#include <optional>

#include "common/graph.h"
#include "stream/publisher.h"

namespace cudaipc::gst {

// It goes straight to the source's pad, and so may hold a pointer.
inline constexpr const char* terms_query = "cudaipc-terms";

// Where a source is to put its terms, or null if the query is another.
inline std::shared_ptr<const wire::Terms>* terms_asked_by(GstQuery* query) {
  const GstStructure* fields =
      GST_QUERY_TYPE(query) == GST_QUERY_CUSTOM ? gst_query_get_structure(query) : nullptr;
  gpointer answer = nullptr;
  if (fields && gst_structure_has_name(fields, terms_query))
    gst_structure_get(fields, "answer", G_TYPE_POINTER, &answer, nullptr);
  return static_cast<std::shared_ptr<const wire::Terms>*>(answer);
}

// `is_live` is the pipeline's answer to the latency query, which some cameras fail.
inline Sources sources_of(GstPad* sink_pad, std::optional<bool> is_live) {
  Sources sources;
  for (const Ref<GstPad>& end : ends_from(sink_pad, [](GstObject*) { return false; })) {
    const Ref<GstObject> owner(gst_pad_get_parent(end.get()));
    std::shared_ptr<const wire::Terms> terms;
    const Ref<GstQuery> query(gst_query_new_custom(
        GST_QUERY_CUSTOM,
        gst_structure_new(terms_query, "answer", G_TYPE_POINTER, &terms, nullptr)));
    if (!GST_IS_BASE_SRC(owner.get()))
      sources.has_camera |= is_live.value_or(false);
    else if (gst_pad_query(end.get(), query.get()) && terms)
      sources.links.push_back(std::move(terms));
    else
      sources.has_camera |= gst_base_src_is_live(GST_BASE_SRC_CAST(owner.get())) != FALSE;
  }
  if (sources.links.empty())
    sources.has_camera = is_live.value_or(sources.has_camera);
  return sources;
}

}  // namespace cudaipc::gst
