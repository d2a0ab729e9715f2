// SPDX-License-Identifier: LGPL-2.1-or-later
// The boxes and their fields are those of ISO/IEC 14496-12.

#include "translate/mp4_fragments.h"

#include <bit>
#include <cstring>
#include <string_view>

#include "translate/bytes.h"

namespace cudaipc::gst {
namespace {

constexpr size_t short_head = 8;
constexpr size_t long_head = 16;
constexpr size_t largest_kept_box = size_t{4} << 20U;
// A fragment's first sample is described near its start.
constexpr size_t scanned_box_bytes = size_t{16} << 10U;

// Zero beyond the end.
uint32_t word_at(wire::ByteView bytes, size_t at) {
  uint32_t word = 0;
  if (at + sizeof word <= bytes.size())
    std::memcpy(&word, &bytes[at], sizeof word);
  return GUINT32_FROM_BE(word);
}

std::string_view text_at(wire::ByteView bytes, size_t at) {
  return at + 4 <= bytes.size() ? std::string_view(reinterpret_cast<const char*>(&bytes[at]), 4)
                                : "";
}

// The contents of the boxes of one type, as far as they are there.
std::vector<wire::ByteView> boxes(wire::ByteView bytes, std::string_view type) {
  std::vector<wire::ByteView> found;
  while (bytes.size() >= short_head && word_at(bytes, 0) >= short_head) {
    const size_t size = std::min<size_t>(word_at(bytes, 0), bytes.size());
    if (text_at(bytes, 4) == type)
      found.push_back(bytes.subspan(short_head, size - short_head));
    bytes = bytes.subspan(size);
  }
  return found;
}

wire::ByteView box(wire::ByteView bytes, std::string_view type) {
  const std::vector<wire::ByteView> found = boxes(bytes, type);
  return found.empty() ? wire::ByteView() : found.front();
}

// Optional fields come in the order of the flags that announce them.
uint32_t first_sample_flags(wire::ByteView track_fragment, uint32_t otherwise) {
  const wire::ByteView run = box(track_fragment, "trun");
  const uint32_t in_run = word_at(run, 0);
  const size_t after_offset = 8 + 4 * (in_run & 0x1U);
  if (in_run & 0x4U)
    return word_at(run, after_offset);
  if (in_run & 0x400U)
    return word_at(run, after_offset + 4 * std::popcount(in_run & 0x300U));
  const wire::ByteView head = box(track_fragment, "tfhd");
  const uint32_t in_head = word_at(head, 0);
  if (in_head & 0x20U)
    return word_at(head, 8 + 8 * (in_head & 0x1U) + 4 * std::popcount(in_head & 0x1aU));
  return otherwise;
}

}  // namespace

bool Mp4Fragments::feed(GstBuffer* buffer) {
  const bool is_start = is_fragmented_ && remaining_ == 0 && box_.empty() &&
                        starts_with_key_frame(bytes_of(buffer, scanned_box_bytes));
  const size_t size = gst_buffer_get_size(buffer);
  for (size_t at = 0; at < size;) {
    const bool is_in_head = remaining_ == 0;
    const size_t head = word_at(box_, 0) == 1 && box_.size() >= short_head ? long_head : short_head;
    const size_t count =
        std::min<uint64_t>(is_in_head ? head - box_.size() : remaining_, size - at);
    if (is_in_head || keeps_box_) {
      box_.resize(box_.size() + count);
      gst_buffer_extract(buffer, at, &box_[box_.size() - count], count);
    }
    at += count;

    if (!is_in_head)
      remaining_ -= count;
    else if (box_.size() == (word_at(box_, 0) == 1 ? long_head : short_head))
      begin_box();
    else
      continue;
    if (remaining_ > 0)
      continue;
    if (keeps_box_ && text_at(box_, 4) == "ftyp")
      file_type_ = box_;
    else if (keeps_box_)
      read_movie(box_);
    box_.clear();
  }
  return is_start;
}

void Mp4Fragments::begin_box() {
  const uint64_t size = box_.size() == long_head ? uint64_t{word_at(box_, short_head)} << 32U |
                                                       word_at(box_, short_head + 4)
                                                 : word_at(box_, 0);
  // A size of zero means the rest of the stream.
  remaining_ = size >= box_.size() ? size - box_.size() : UINT64_MAX;
  const std::string_view type = text_at(box_, 4);
  keeps_box_ = (type == "ftyp" || type == "moov") && remaining_ <= largest_kept_box;
}

void Mp4Fragments::read_movie(wire::ByteView whole) {
  const wire::ByteView movie = box(whole, "moov");
  const wire::ByteView extends = box(movie, "mvex");
  is_fragmented_ = !extends.empty();
  if (!is_fragmented_)
    return;
  header_ = file_type_;
  header_.insert(header_.end(), whole.begin(), whole.end());
  has_changed_ = true;

  video_track_.reset();
  for (const wire::ByteView track : boxes(movie, "trak")) {
    const wire::ByteView head = box(track, "tkhd");
    const bool has_long_times = word_at(head, 0) >> 24U == 1;
    if (!video_track_ && text_at(box(box(track, "mdia"), "hdlr"), 8) == "vide")
      video_track_ = word_at(head, has_long_times ? 20 : 12);
  }
  for (const wire::ByteView defaults : boxes(extends, "trex")) {
    if (word_at(defaults, 4) == video_track_)
      default_flags_ = word_at(defaults, 20);
  }
}

bool Mp4Fragments::starts_with_key_frame(wire::ByteView bytes) const {
  constexpr uint32_t is_not_sync = 0x10000;
  if (text_at(bytes, 4) == "mdat")
    return false;
  return std::ranges::any_of(boxes(box(bytes, "moof"), "traf"), [this](wire::ByteView fragment) {
    return !video_track_ || (word_at(box(fragment, "tfhd"), 4) == video_track_ &&
                             !(first_sample_flags(fragment, default_flags_) & is_not_sync));
  });
}

}  // namespace cudaipc::gst
