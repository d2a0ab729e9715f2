// SPDX-License-Identifier: LGPL-2.1-or-later
// A meta of this plugin's, which holds a C++ value and never leaves the process. It has no tags, so
// elements that scale, convert, encode or decode copy it to what they make.
#pragma once

#include "common/report.h"

namespace cudaipc::gst {

// `Content` names its GTypes, and has copy_to(buffer).
template <class Content>
struct OwnMeta {
  [[gnu::hot]] static const GstMetaInfo* info() {
    static std::array<const char*, 1> no_tags{};
    static const GstMetaInfo* const registered = gst_meta_register(
        gst_meta_api_type_register(cat(Content::name, "API").c_str(), no_tags.data()),
        Content::name, sizeof(OwnMeta),
        [](GstMeta* made, gpointer, GstBuffer*) -> gboolean {
          return std::construct_at(in(made)) != nullptr;
        },
        [](GstMeta* old, GstBuffer*) { std::destroy_at(in(old)); },
        [](GstBuffer* to, GstMeta* from, GstBuffer*, GQuark, gpointer) -> gboolean {
          return guarded(nullptr, false, [&] { return in(from)->copy_to(to), true; });
        });
    return registered;
  }

  // These are null if there is no such meta, or the buffer takes none.
  static Content* in(GstMeta* any) {
    return any ? &reinterpret_cast<OwnMeta*>(any)->content : nullptr;
  }
  static Content* of(GstBuffer* buffer) { return in(gst_buffer_get_meta(buffer, info()->api)); }
  static Content* add(GstBuffer* buffer) {
    return in(gst_buffer_add_meta(buffer, info(), nullptr));
  }

  GstMeta meta;
  Content content;
};

}  // namespace cudaipc::gst
