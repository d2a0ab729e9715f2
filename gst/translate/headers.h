// SPDX-License-Identifier: LGPL-2.1-or-later
// The headers that a consumer needs to start in the middle of a compressed stream.
#pragma once

#include <gst/gst.h>

#include <map>
#include <set>
#include <vector>

#include "common/ref.h"
#include "translate/events.h"
#include "translate/mp4_fragments.h"

namespace cudaipc::gst {

// Where a stream keeps its headers.
enum class HeaderStyle {
  none,     // Raw, or they are in the caps as codec_data.
  buffers,  // In buffers flagged HEADER.
  h264,     // Parameter sets in an Annex B byte stream, often only before the first key frame.
  h265,
  mp4,  // In the boxes before the first fragment.
};

HeaderStyle header_style(const GstCaps* caps);

// The producer's side.
class HeaderCollector {
 public:
  void set_caps(const GstCaps* caps);
  void before_publishing(GstBuffer* buffer);
  void after_publishing(GstBuffer* buffer);

  // Whether event() must go ahead of the buffer that is being published. Changes wait for a buffer
  // at which a consumer can start, since mpegtsmux flags each packet of a key frame as a header.
  bool has_news() const { return has_changed_ && is_entry_point_; }
  HeadersEvent event() const;
  void mark_sent() { has_changed_ = false; }

  // Whether a consumer can start at the buffer that is being published.
  bool is_entry_point() const { return is_entry_point_; }

 private:
  HeaderStyle style_ = HeaderStyle::none;
  std::string media_type_;
  std::map<int, wire::Bytes> headers_;  // By NAL type, or else by arrival.
  std::set<int> fresh_types_;           // The NAL types that the open group has replaced.
  size_t bytes_ = 0;
  Mp4Fragments mp4_;
  bool has_changed_ = false;
  bool is_delta_ = false;
  bool is_entry_point_ = true;
  bool group_is_open_ = false;  // No picture has come since the last header.
};

// The consumer's side: the buffers to push in place of `key_frame`. Without `known` headers it
// falls back on the streamheader field of the caps.
std::vector<Ref<GstBuffer>> with_headers(Ref<GstBuffer> key_frame, const GstCaps* caps,
                                         const std::optional<HeadersEvent>& known);

}  // namespace cudaipc::gst
