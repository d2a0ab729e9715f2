// SPDX-License-Identifier: LGPL-2.1-or-later
// Small buffers, to and from the bytes of a message.
#pragma once

#include <gst/gst.h>

#include <algorithm>

#include "common/ref.h"
#include "wire/bytes.h"

namespace cudaipc::gst {

// The buffer flags that describe the content, not the GstBuffer.
inline constexpr guint portable_buffer_flags =
    ~(guint{GST_MINI_OBJECT_FLAG_LAST} - 1) & ~guint{GST_BUFFER_FLAG_TAG_MEMORY};

inline wire::Bytes bytes_of(GstBuffer* buffer, size_t most = SIZE_MAX) {
  wire::Bytes bytes(std::min(gst_buffer_get_size(buffer), most));
  if (!bytes.empty())
    bytes.resize(gst_buffer_extract(buffer, 0, bytes.data(), bytes.size()));
  return bytes;
}

inline Ref<GstBuffer> buffer_of(wire::ByteView bytes) {
  return adopt(bytes.empty() ? gst_buffer_new()
                             : gst_buffer_new_memdup(bytes.data(), bytes.size()));
}

}  // namespace cudaipc::gst
