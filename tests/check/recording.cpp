// SPDX-License-Identifier: LGPL-2.1-or-later
#include "check/recording.h"

#include <gst/audio/audio.h>
#include <gst/video/video.h>

#include <span>

namespace cudaipc::test {
namespace {

std::string checksum_of(GstBuffer* buffer, const GstCaps* caps) {
  GChecksum* sum = g_checksum_new(G_CHECKSUM_MD5);
  GstVideoInfo info;
  GstVideoFrame frame;
  if (caps && gst_structure_has_name(gst_caps_get_structure(caps, 0), "video/x-raw")) {
    CHECK(gst_video_info_from_caps(&info, caps) &&
          gst_video_frame_map(&frame, &info, buffer, GST_MAP_READ));
    for (guint plane = 0; plane < info.finfo->n_planes; ++plane) {
      const auto* row = static_cast<const guchar*>(frame.data[plane]);
      for (int y = 0; y < GST_VIDEO_INFO_COMP_HEIGHT(&info, plane); ++y) {
        g_checksum_update(
            sum, row + y * frame.info.stride[plane],
            GST_VIDEO_INFO_COMP_WIDTH(&info, plane) * GST_VIDEO_INFO_COMP_PSTRIDE(&info, plane));
      }
    }
    gst_video_frame_unmap(&frame);
  } else if (GstMapInfo map; gst_buffer_map(buffer, &map, GST_MAP_READ)) {
    g_checksum_update(sum, map.data, static_cast<gssize>(map.size));
    gst_buffer_unmap(buffer, &map);
  }
  std::string text = g_checksum_get_string(sum);
  g_checksum_free(sum);
  return text;
}

std::string text_of(const GstTagList* tags) {
  return tags ? take_string(gst_tag_list_to_string(tags)) : "";
}

std::string describe(const GList* entries) {
  std::string text;
  for (; entries; entries = entries->next) {
    const auto* entry = static_cast<const GstTocEntry*>(entries->data);
    gint64 start = 0;
    gint64 stop = 0;
    GstTocLoopType loop{};
    gint repeats = 0;
    gst_toc_entry_get_start_stop_times(entry, &start, &stop);
    gst_toc_entry_get_loop(entry, &loop, &repeats);
    text +=
        cat('[', gst_toc_entry_get_entry_type(entry), ' ', gst_toc_entry_get_uid(entry), ' ', start,
            ' ', stop, ' ', loop, ' ', repeats, ' ', text_of(gst_toc_entry_get_tags(entry)),
            describe(gst_toc_entry_get_sub_entries(entry)), ']');
  }
  return text;
}

}  // namespace

std::string describe(const GstToc* toc) {
  return cat(gst_toc_get_scope(toc), text_of(gst_toc_get_tags(toc)),
             describe(gst_toc_get_entries(toc)));
}

Recording::Recording(GstElement* element) {
  const auto note = [](GstPad*, GstPadProbeInfo* info, gpointer data) {
    auto& self = *static_cast<Recording*>(data);
    const std::lock_guard lock(self.mutex_);
    if (GST_IS_BUFFER(info->data))
      self.add(GST_BUFFER_CAST(info->data));
    else if (GST_IS_EVENT(info->data))
      self.add(GST_EVENT_CAST(info->data));
    return GST_PAD_PROBE_OK;
  };
  gst_pad_add_probe(
      adopt(gst_element_get_static_pad(element, "sink")).get(),
      GstPadProbeType(GST_PAD_PROBE_TYPE_DATA_DOWNSTREAM | GST_PAD_PROBE_TYPE_EVENT_FLUSH), note,
      this, nullptr);
}

void Recording::add(GstBuffer* buffer) {
  constexpr guint uncompared = GST_BUFFER_FLAG_DISCONT | GST_BUFFER_FLAG_TAG_MEMORY;
  std::string details = cat(buffer->pts, ' ', buffer->dts, ' ', buffer->duration, ' ',
                            buffer->offset, ' ', GST_BUFFER_FLAGS(buffer) & ~uncompared);
  gpointer state = nullptr;
  while (const GstMeta* meta = gst_buffer_iterate_meta(buffer, &state)) {
    if (meta->info->api != GST_VIDEO_META_API_TYPE &&
        meta->info->api != GST_PARENT_BUFFER_META_API_TYPE &&
        meta->info->api != g_type_from_name("GstCUDAIpcLineageMetaAPI"))
      details += cat(' ', g_type_name(meta->info->type));
  }

  std::optional<int64_t> running;
  bool is_shown = true;
  if (segment_.format == GST_FORMAT_TIME && GST_BUFFER_PTS_IS_VALID(buffer)) {
    guint64 size = 0;
    const int sign =
        gst_segment_to_running_time_full(&segment_, GST_FORMAT_TIME, buffer->pts, &size);
    running = sign * static_cast<int64_t>(size);
    const GstClockTime end =
        GST_BUFFER_DURATION_IS_VALID(buffer) ? buffer->pts + buffer->duration : buffer->pts;
    is_shown = gst_segment_clip(&segment_, GST_FORMAT_TIME, buffer->pts, end, nullptr, nullptr);
  }
  buffers_.push_back({checksum_of(buffer, caps_.get()), gst_buffer_get_size(buffer), details,
                      buffer->pts, running, buffer->duration, is_shown,
                      GST_BUFFER_FLAG_IS_SET(buffer, GST_BUFFER_FLAG_HEADER), segments_});
}

void Recording::add(GstEvent* event) {
  // With no buffer in between, caps and tags replace the last, which a pad need not even send.
  const auto replace = [this](const std::string& last) {
    std::erase_if(events_, [&](const std::string& other) { return other.starts_with(last); });
  };
  std::string text;
  if (GST_EVENT_TYPE(event) == GST_EVENT_FLUSH_STOP) {
    buffers_.clear();
    events_.clear();
  } else if (const char* id = nullptr; GST_EVENT_TYPE(event) == GST_EVENT_STREAM_START) {
    GstStreamFlags flags{};
    gst_event_parse_stream_start(event, &id);
    gst_event_parse_stream_flags(event, &flags);
    text = cat(id, ' ', flags);
  } else if (GstCaps* caps = nullptr; GST_EVENT_TYPE(event) == GST_EVENT_CAPS) {
    gst_event_parse_caps(event, &caps);
    caps_.reset(gst_caps_ref(caps));
    text = take_string(gst_caps_to_string(caps));
    replace(cat("caps after ", buffers_.size(), ": "));
  } else if (GST_EVENT_TYPE(event) == GST_EVENT_SEGMENT) {
    gst_event_copy_segment(event, &segment_);
    ++segments_;
    text = cat(segment_.rate, ' ', segment_.start, ' ', segment_.stop, ' ', segment_.time);
  } else if (GstTagList* tags = nullptr; GST_EVENT_TYPE(event) == GST_EVENT_TAG) {
    gst_event_parse_tag(event, &tags);
    text = cat(gst_tag_list_get_scope(tags), ' ', text_of(tags));
    replace(cat("tag after ", buffers_.size(), ": ", gst_tag_list_get_scope(tags)));
  } else if (GstToc* toc = nullptr; GST_EVENT_TYPE(event) == GST_EVENT_TOC) {
    gst_event_parse_toc(event, &toc, nullptr);
    text = describe(toc);
    gst_toc_unref(toc);
  }
  if (!text.empty())
    events_.push_back(cat(GST_EVENT_TYPE_NAME(event), " after ", buffers_.size(), ": ", text));
}

std::vector<Recording::Buffer> Recording::buffers() {
  const std::lock_guard lock(mutex_);
  return buffers_;
}

std::vector<Recording::Buffer> Recording::shown() {
  std::vector<Buffer> kept = buffers();
  std::erase_if(kept, [](const Buffer& buffer) { return !buffer.is_shown; });
  return kept;
}

std::vector<std::string> Recording::events() {
  const std::lock_guard lock(mutex_);
  return events_;
}

}  // namespace cudaipc::test
