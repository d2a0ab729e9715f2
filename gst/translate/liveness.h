// SPDX-License-Identifier: LGPL-2.1-or-later
// A sink asks the sources before it whether their producers' streams are live. The pipeline's own
// liveness says only which timestamp mode they have.
#pragma once

#include <optional>

#include "common/ref.h"

namespace cudaipc::gst {

inline constexpr const char* liveness_query = "cudaipc-liveness";

// Nothing if there is no such source. They all fail the query, so that it reaches every one.
inline std::optional<bool> liveness_before(GstPad* pad) {
  const Ref<GstQuery> query(
      gst_query_new_custom(GST_QUERY_CUSTOM, gst_structure_new_empty(liveness_query)));
  gst_pad_peer_query(pad, query.get());
  gboolean is_live = FALSE;
  const bool is_known =
      gst_structure_get_boolean(gst_query_get_structure(query.get()), "live", &is_live);
  return is_known ? std::optional(is_live != FALSE) : std::nullopt;
}

inline bool asks_for_liveness(GstQuery* query) {
  const GstStructure* fields =
      GST_QUERY_TYPE(query) == GST_QUERY_CUSTOM ? gst_query_get_structure(query) : nullptr;
  return fields && gst_structure_has_name(fields, liveness_query) && gst_query_is_writable(query);
}

// One live stream makes them all live.
inline void add_liveness(GstQuery* query, bool is_live) {
  GstStructure* fields = gst_query_writable_structure(query);
  if (is_live || !gst_structure_has_field(fields, "live"))
    gst_structure_set(fields, "live", G_TYPE_BOOLEAN, gboolean{is_live}, nullptr);
}

}  // namespace cudaipc::gst
