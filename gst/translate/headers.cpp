// SPDX-License-Identifier: LGPL-2.1-or-later
#include "translate/headers.h"

#include <algorithm>
#include <array>

#include "translate/bytes.h"

namespace cudaipc::gst {
namespace {

constexpr size_t max_header_bytes = wire::mebibyte;
// Parameter sets come before the first slice, so there is no need to read a whole frame.
constexpr size_t scanned_bytes = size_t{16} << 10U;

struct Scan {
  std::map<int, wire::Bytes> parameter_sets;  // By NAL type, with their start codes.
  bool has_picture = false;
};

Scan scan(GstBuffer* buffer, HeaderStyle style) {
  constexpr std::array<uint8_t, 3> start_code{0, 0, 1};
  const wire::Bytes bytes = bytes_of(buffer, scanned_bytes);
  const auto next_start = [&](auto from) {
    return std::search(from, bytes.end(), start_code.begin(), start_code.end());
  };

  Scan found;
  for (auto unit = next_start(bytes.begin()); bytes.end() - unit > 3 && !found.has_picture;) {
    const bool h264 = style == HeaderStyle::h264;
    const int type = h264 ? unit[3] & 0x1f : (unit[3] >> 1) & 0x3f;
    const auto end = next_start(unit + 3);
    found.has_picture = h264 ? type >= 1 && type <= 5 : type < 32;
    if (h264 ? type == 7 || type == 8 : type >= 32 && type <= 34) {
      wire::Bytes& sets = found.parameter_sets[type];
      sets.push_back(0);
      // A last zero byte belongs to the next unit's four-byte start code.
      sets.insert(sets.end(), unit, end[-1] == 0 ? end - 1 : end);
    }
    unit = end;
  }
  return found;
}

bool is_header(GstBuffer* buffer) {
  return GST_BUFFER_FLAG_IS_SET(buffer, GST_BUFFER_FLAG_HEADER);
}

std::vector<Ref<GstBuffer>> headers_in(const GstCaps* caps) {
  std::vector<Ref<GstBuffer>> headers;
  const GValue* list = gst_structure_get_value(gst_caps_get_structure(caps, 0), "streamheader");
  for (guint i = 0; list && GST_VALUE_HOLDS_ARRAY(list) && i < gst_value_array_get_size(list);
       ++i) {
    const GValue* item = gst_value_array_get_value(list, i);
    if (GST_VALUE_HOLDS_BUFFER(item) && gst_value_get_buffer(item))
      headers.emplace_back(gst_buffer_copy(gst_value_get_buffer(item)));
  }
  return headers;
}

}  // namespace

HeaderStyle header_style(const GstCaps* caps) {
  if (!caps)
    return HeaderStyle::buffers;
  const GstStructure* fields = gst_caps_get_structure(caps, 0);
  const std::string_view type = gst_structure_get_name(fields);
  if (type.ends_with("/x-raw") || gst_structure_has_field(fields, "codec_data"))
    return HeaderStyle::none;
  if (type == "video/quicktime" || type == "audio/x-m4a" || type == "application/x-3gp")
    return HeaderStyle::mp4;
  const char* format = gst_structure_get_string(fields, "stream-format");
  if (g_strcmp0(format, "byte-stream") == 0 && (type == "video/x-h264" || type == "video/x-h265"))
    return type == "video/x-h264" ? HeaderStyle::h264 : HeaderStyle::h265;
  return HeaderStyle::buffers;
}

void HeaderCollector::set_caps(const GstCaps* caps) {
  const HeaderStyle style = header_style(caps);
  const std::string type = caps ? gst_structure_get_name(gst_caps_get_structure(caps, 0)) : "";
  // A parser refines its caps after the headers have passed.
  if (style == style_ && type == media_type_)
    return;
  const bool has_changed = has_changed_ || !headers_.empty();
  *this = {};
  style_ = style;
  media_type_ = type;
  has_changed_ = has_changed;
}

[[gnu::hot]] void HeaderCollector::before_publishing(GstBuffer* buffer) {
  is_delta_ = GST_BUFFER_FLAG_IS_SET(buffer, GST_BUFFER_FLAG_DELTA_UNIT);
  is_entry_point_ = !is_delta_;
  // flvmux does not flag the metadata that it sends between two frames as a delta.
  constexpr uint8_t flv_script_tag = 18;
  if (is_entry_point_ && media_type_ == "video/x-flv")
    is_entry_point_ = gst_buffer_memcmp(buffer, 0, &flv_script_tag, 1) != 0;
  if (style_ == HeaderStyle::mp4) {
    const bool was_fragmented = mp4_.is_fragmented();
    const bool starts_fragment = mp4_.feed(buffer);
    is_entry_point_ = was_fragmented ? starts_fragment : is_entry_point_;
  }
  if (style_ != HeaderStyle::buffers || !is_header(buffer) || group_is_open_)
    return;
  // A consumer that starts at this buffer is about to get the new headers anyway.
  headers_.clear();
  bytes_ = 0;
  has_changed_ = true;
}

[[gnu::hot]] void HeaderCollector::after_publishing(GstBuffer* buffer) {
  if (style_ == HeaderStyle::none)
    return;
  if (style_ == HeaderStyle::mp4) {
    if (mp4_.take_change()) {
      headers_ = {{0, mp4_.header()}};
      has_changed_ = true;
    }
    return;
  }
  const bool was_open = std::exchange(group_is_open_, is_header(buffer));
  if (style_ == HeaderStyle::buffers) {
    if (!is_header(buffer) || bytes_ + gst_buffer_get_size(buffer) > max_header_bytes)
      return;
    bytes_ += gst_buffer_get_size(buffer) + 1;
    headers_.emplace(headers_.size(), bytes_of(buffer, max_header_bytes));
    has_changed_ = true;
    return;
  }

  if (is_delta_ && !is_header(buffer))
    return;
  const Scan found = scan(buffer, style_);
  group_is_open_ = !found.has_picture;
  if (!was_open)
    fresh_types_.clear();
  // With one unit to a buffer, several sets of a type come one after another.
  const auto before = headers_;
  for (const auto& [type, sets] : found.parameter_sets) {
    wire::Bytes& kept = headers_[type];
    if (fresh_types_.insert(type).second || kept.size() > max_header_bytes)
      kept.clear();
    kept.insert(kept.end(), sets.begin(), sets.end());
  }
  has_changed_ |= headers_ != before;
}

HeadersEvent HeaderCollector::event() const {
  HeadersEvent event;
  for (const auto& [order, bytes] : headers_)
    event.headers.push_back(bytes);
  return event;
}

std::vector<Ref<GstBuffer>> with_headers(Ref<GstBuffer> key_frame, const GstCaps* caps,
                                         const std::optional<HeadersEvent>& known) {
  const HeaderStyle style = header_style(caps);
  std::vector<Ref<GstBuffer>> buffers;
  const bool are_buffers = style == HeaderStyle::buffers || style == HeaderStyle::mp4;
  if (are_buffers && known) {
    for (const wire::Bytes& header : known->headers)
      buffers.push_back(buffer_of(header));
  } else if (are_buffers && caps) {
    buffers = headers_in(caps);
  } else if (!are_buffers && style != HeaderStyle::none && known &&
             scan(key_frame.get(), style).parameter_sets.size() < known->headers.size()) {
    // Parameter sets belong to the key frame's access unit.
    wire::Bytes sets;
    for (const wire::Bytes& header : known->headers)
      sets.insert(sets.end(), header.begin(), header.end());
    if (!sets.empty())
      gst_buffer_prepend_memory(key_frame.get(), gst_buffer_get_memory(buffer_of(sets).get(), 0));
    GST_BUFFER_FLAG_SET(key_frame.get(), GST_BUFFER_FLAG_HEADER);
  }

  for (const Ref<GstBuffer>& header : buffers)
    GST_BUFFER_FLAG_SET(header.get(), GST_BUFFER_FLAG_HEADER);
  buffers.push_back(std::move(key_frame));
  GST_BUFFER_FLAG_SET(buffers.front().get(), GST_BUFFER_FLAG_DISCONT);
  return buffers;
}

}  // namespace cudaipc::gst
