// SPDX-License-Identifier: LGPL-2.1-or-later
#include "metas/lineage.h"

#include "metas/codec.h"

namespace cudaipc::gst {

[[gnu::hot]] const GstMetaInfo* lineage_meta_info() {
  static const GstMetaInfo* const info = [] {
    std::array<const char*, 1> no_tags{};
    const auto init = [](GstMeta* meta, gpointer, GstBuffer*) -> gboolean {
      return std::construct_at(&as<LineageMeta>(meta).lineage) != nullptr;
    };
    const auto free = [](GstMeta* meta, GstBuffer*) {
      std::destroy_at(&as<LineageMeta>(meta).lineage);
    };
    // A buffer that is made of several keeps the first one's.
    const auto copy = [](GstBuffer* to, GstMeta* meta, GstBuffer*, GQuark, gpointer) -> gboolean {
      if (!lineage_of(to))
        add_lineage(to, as<LineageMeta>(meta).lineage, as<LineageMeta>(meta).timestamp);
      return TRUE;
    };
    return gst_meta_register(gst_meta_api_type_register("GstCUDAIpcLineageMetaAPI", no_tags.data()),
                             "GstCUDAIpcLineageMeta", sizeof(LineageMeta), init, free, copy);
  }();
  return info;
}

[[gnu::hot]] void add_lineage(GstBuffer* buffer, const Lineage& lineage, GstClockTime timestamp) {
  if (GstMeta* meta = gst_buffer_add_meta(buffer, lineage_meta_info(), nullptr)) {
    as<LineageMeta>(meta).lineage = lineage;
    as<LineageMeta>(meta).timestamp = timestamp;
  }
}

[[gnu::hot]] const LineageMeta* lineage_of(GstBuffer* buffer) {
  return reinterpret_cast<LineageMeta*>(gst_buffer_get_meta(buffer, lineage_meta_info()->api));
}

}  // namespace cudaipc::gst
