// SPDX-License-Identifier: LGPL-2.1-or-later
// Follows the boxes of an MP4 byte stream, to find its header and where a consumer can start.
//
// A muxer's flags do not say so: they mark key frames, which are useless without the start of their
// fragment.
#pragma once

#include <gst/gst.h>

#include <optional>
#include <utility>

#include "wire/bytes.h"

namespace cudaipc::gst {

class Mp4Fragments {
 public:
  // Takes the next buffer. Returns whether it starts a fragment that begins with a key frame.
  bool feed(GstBuffer* buffer);

  // Whether the header has passed, and announced fragments.
  bool is_fragmented() const { return is_fragmented_; }
  // The file type and movie boxes.
  const wire::Bytes& header() const { return header_; }
  // Whether the header has changed since the last call.
  bool take_change() { return std::exchange(has_changed_, false); }

 private:
  void begin_box();
  void read_movie(wire::ByteView whole);
  bool starts_with_key_frame(wire::ByteView bytes) const;

  wire::Bytes box_;         // The start of the current box, or all so far of one that is kept.
  uint64_t remaining_ = 0;  // Of the current box, once its size is known.
  bool keeps_box_ = false;
  wire::Bytes file_type_;
  wire::Bytes header_;
  bool is_fragmented_ = false;
  bool has_changed_ = false;
  std::optional<uint32_t> video_track_;
  uint32_t default_flags_ = 0;  // Of the video track's samples.
};

}  // namespace cudaipc::gst
