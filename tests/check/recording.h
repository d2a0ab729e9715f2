// SPDX-License-Identifier: LGPL-2.1-or-later
// All that reaches an element, kept so that two pipelines can be compared.
#pragma once

#include <gst/gst.h>

#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "check/check.h"

namespace cudaipc::test {

class Recording {
 public:
  struct Buffer {
    std::string content;  // A checksum, without the padding of a picture.
    size_t size;
    std::string details;  // Its times, flags and metas.
    GstClockTime pts;
    std::optional<int64_t> running_time;
    GstClockTime duration;
    bool is_shown;  // A sink would not clip it away.
    bool is_header;
    size_t segment;  // How many came before it.
  };

  // A flush makes it start again. It must outlive the element's streaming.
  explicit Recording(GstElement* element);

  std::vector<Buffer> buffers();
  std::vector<Buffer> shown();
  // Stream starts, caps, segments, tags and tables of contents, each with its place in the stream.
  std::vector<std::string> events();

 private:
  void add(GstBuffer* buffer);
  void add(GstEvent* event);

  std::mutex mutex_;  // Guards what follows.
  Ref<GstCaps> caps_;
  GstSegment segment_{};
  size_t segments_ = 0;
  std::vector<Buffer> buffers_;
  std::vector<std::string> events_;
};

std::string describe(const GstToc* toc);

}  // namespace cudaipc::test
