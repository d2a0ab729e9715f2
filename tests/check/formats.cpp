// SPDX-License-Identifier: LGPL-2.1-or-later
// Every raw video format crosses bit-exact, and its caps whole.

#include <cstring>

#include "check/pipelines.h"

namespace cudaipc::test::formats_suite {

namespace {

std::vector<GstVideoFormat> all_formats() {
  guint count = 0;
  const GstVideoFormat* formats = gst_video_formats_raw(&count);
  return {formats, formats + count};
}

std::string caps_for(GstVideoFormat format, int width, int height) {
  return cat("video/x-raw,format=", gst_video_format_to_string(format), ",width=", width,
             ",height=", height);
}

GstVideoInfo info_of(const std::string& caps) {
  GstVideoInfo info;
  CHECK(gst_video_info_from_caps(&info, adopt(gst_caps_from_string(caps.c_str())).get()));
  return info;
}

// Unmaps the frame.
std::vector<uint8_t> rows_of(GstVideoFrame& frame, const GstVideoInfo& tight) {
  std::vector<uint8_t> rows;
  for (guint plane = 0; plane < tight.finfo->n_planes; ++plane) {
    for (ptrdiff_t y = 0; y < GST_VIDEO_INFO_COMP_HEIGHT(&tight, plane); ++y) {
      const auto* row = static_cast<uint8_t*>(frame.data[plane]) + y * frame.info.stride[plane];
      rows.insert(rows.end(), row, row + tight.stride[plane]);
    }
  }
  gst_video_frame_unmap(&frame);
  return rows;
}

// Every sample of the picture, by GStreamer's own unpacking, which knows nothing of our layouts.
std::vector<uint8_t> samples_of(GstBuffer* buffer, GstVideoInfo info, int left = 0, int top = 0) {
  const GstVideoInfo default_info = info;
  const int width = info.width;
  const int height = info.height;
  GstVideoFrame frame;
  CHECK(gst_video_frame_map(&frame, &info, buffer, GST_MAP_READ));
  // At some widths the unpackers of bit-packed formats read beyond a row, so take the rows as they
  // are.
  if (info.finfo->flags & GST_VIDEO_FORMAT_FLAG_COMPLEX)
    return rows_of(frame, default_info);
  const size_t pixel = gst_video_format_get_info(info.finfo->unpack_format)->pixel_stride[0];
  std::vector<uint8_t> samples;
  std::vector<uint8_t> line((frame.info.width + 64) * pixel);
  for (int y = 0; y < height; ++y) {
    info.finfo->unpack_func(info.finfo, {}, line.data(), frame.data, frame.info.stride, 0, top + y,
                            frame.info.width);
    samples.insert(samples.end(), &line[left * pixel], &line[(left + width) * pixel]);
  }
  gst_video_frame_unmap(&frame);
  return samples;
}

// Some of GStreamer's unpackers read a little past a narrow picture.
Ref<GstBuffer> random_picture(size_t size) {
  Ref<GstBuffer> buffer = random_bytes(size + 256);
  gst_buffer_resize(buffer.get(), 0, static_cast<gssize>(size));
  return buffer;
}

void add_meta(GstBuffer* buffer, GstVideoInfo info) {
  gst_buffer_add_video_meta_full(buffer, {}, GST_VIDEO_INFO_FORMAT(&info), info.width, info.height,
                                 info.finfo->n_planes, info.offset, info.stride);
}

bool is_tiled(GstVideoFormat format) {
  return GST_VIDEO_FORMAT_INFO_IS_TILED(gst_video_format_get_info(format));
}

void send_every_format(const Downstream& downstream, const std::vector<GstVideoFormat>& formats,
                       const std::function<void(GstBuffer*, const GstVideoInfo&)>& check) {
  Link link("lossless=true", "", downstream);
  for (const GstVideoFormat format : formats) {
    for (const auto& [width, height] : {std::pair(1, 1), std::pair(321, 241)}) {
      const std::string caps = caps_for(format, width, height);
      set_case(caps);
      const GstVideoInfo info = info_of(caps);
      const Ref<GstBuffer> sent = random_picture(info.size);
      link.sender.set_caps(caps);
      link.sender.push(adopt(gst_buffer_ref(sent.get())));
      const Ref<GstBuffer> got = link.receiver.pull();
      CHECK(is_tiled(format) ? bytes_of(got.get()) == bytes_of(sent.get())
                             : samples_of(got.get(), info) == samples_of(sent.get(), info));
      check(got.get(), info);
    }
  }
}

}  // namespace

TEST(every_format_crosses_bit_exact_at_odd_sizes) {
  send_every_format({}, all_formats(), [](GstBuffer* got, const GstVideoInfo&) {
    CHECK_EQ(is_on_device(gst_buffer_peek_memory(got, 0)), on_gpu());
  });
}

TEST(a_downstream_without_video_meta_gets_the_default_layout) {
  send_every_format(
      {.takes_video_meta = false}, all_formats(), [](GstBuffer* got, const GstVideoInfo& info) {
        CHECK_EQ(gst_buffer_get_size(got), info.size);
        const GstVideoMeta* meta = gst_buffer_get_video_meta(got);
        for (guint i = 0; meta && i < meta->n_planes; ++i)
          CHECK(meta->stride[i] == info.stride[i] && meta->offset[i] == info.offset[i]);
      });
}

TEST_ON(cuda_memory, nvcodecs_formats_come_out_as_cuda_memory_that_can_be_copied) {
  std::vector<GstVideoFormat> formats;
  for (const char* name :
       {"I420",       "YV12",       "NV12", "NV21",      "P010_10LE", "P012_LE",   "P016_LE",
        "I420_10LE",  "I420_12LE",  "Y444", "Y444_10LE", "Y444_12LE", "Y444_16LE", "BGRA",
        "RGBA",       "RGBx",       "BGRx", "ARGB",      "ABGR",      "RGB",       "BGR",
        "BGR10A2_LE", "RGB10A2_LE", "Y42B", "I422_10LE", "I422_12LE", "YUY2",      "UYVY",
        "RGBP",       "BGRP",       "GBR",  "GBR_10LE",  "GBR_12LE",  "GBR_16LE",  "GBRA"})
    formats.push_back(gst_video_format_from_string(name));
  send_every_format(
      {.caps = "video/x-raw(memory:CUDAMemory)"}, formats,
      [](GstBuffer* got, const GstVideoInfo& info) {
        CHECK(gst_memory_is_type(gst_buffer_peek_memory(got, 0), "gst.cuda.memory"));
        CHECK(samples_of(adopt(gst_buffer_copy_deep(got)).get(), info) == samples_of(got, info));
      });
}

TEST(eight_k_crosses_bit_exact) {
  Link link("lossless=true", "", {.takes_video_meta = false});
  for (const GstVideoFormat format :
       {GST_VIDEO_FORMAT_NV12, GST_VIDEO_FORMAT_GRAY16_LE, GST_VIDEO_FORMAT_RGBA}) {
    const std::string caps = caps_for(format, 7680, 4320);
    const Ref<GstBuffer> sent = random_bytes(info_of(caps).size);
    link.sender.set_caps(caps);
    link.sender.push(adopt(gst_buffer_ref(sent.get())));
    CHECK(bytes_of(link.receiver.pull().get()) == bytes_of(sent.get()));
  }
}

TEST(padded_input_crosses_bit_exact) {
  Link link;
  for (const GstVideoFormat format : all_formats()) {
    const std::string caps = caps_for(format, 321, 241);
    set_case(caps);
    const GstVideoInfo info = info_of(caps);
    if (is_tiled(format) || GST_VIDEO_FORMAT_INFO_HAS_PALETTE(info.finfo))
      continue;
    GstVideoInfo padded = info_of(caps_for(format, 432, 260));
    padded.width = info.width;
    padded.height = info.height;
    const Ref<GstBuffer> sent = random_picture(padded.size);
    add_meta(sent.get(), padded);
    link.sender.set_caps(caps);
    link.sender.push(adopt(gst_buffer_ref(sent.get())));
    CHECK(samples_of(link.receiver.pull().get(), info) == samples_of(sent.get(), info));
  }
}

TEST(cropped_input_keeps_its_crop_or_is_cropped_for_a_downstream_that_cannot) {
  for (const auto& [mode, takes_meta] :
       {std::pair("auto", true), std::pair("auto", false), std::pair("import", false)}) {
    Link link(cat("lossless=true io-mode=", mode), "", {.takes_video_meta = takes_meta});
    for (const GstVideoFormat format : {GST_VIDEO_FORMAT_NV12, GST_VIDEO_FORMAT_I420,
                                        GST_VIDEO_FORMAT_YUY2, GST_VIDEO_FORMAT_RGB}) {
      const std::string caps = caps_for(format, 100, 50);
      set_case(cat(caps, ' ', mode, ' ', takes_meta));
      const GstVideoInfo whole = info_of(caps_for(format, 160, 90));
      const Ref<GstBuffer> sent = random_picture(whole.size);
      add_meta(sent.get(), whole);
      GstVideoCropMeta* crop = gst_buffer_add_video_crop_meta(sent.get());
      std::tie(crop->x, crop->y, crop->width, crop->height) = std::tuple(20, 10, 100, 50);
      link.sender.set_caps(caps);
      link.sender.push(adopt(gst_buffer_ref(sent.get())));

      const Ref<GstBuffer> got = link.receiver.pull();
      crop = gst_buffer_get_video_crop_meta(got.get());
      CHECK_EQ(crop != nullptr, takes_meta);
      CHECK(samples_of(got.get(), info_of(caps), crop ? crop->x : 0, crop ? crop->y : 0) ==
            samples_of(sent.get(), info_of(caps), 20, 10));
    }
  }
}

TEST(caps_cross_whole) {
  Link link;
  for (const char* caps :
       {"video/x-raw,format=P010_10LE,width=64,height=48,framerate=30000/1001,pixel-aspect-ratio=4/"
        "3,"
        "interlace-mode=interleaved,field-order=top-field-first,chroma-site=mpeg2,colorimetry="
        "bt2100-pq,"
        "mastering-display-info=(string)\"35400:14600:8500:39850:6550:2300:15635:16450:10000000:"
        "1\","
        "content-light-level=(string)\"1000:400\",multiview-mode=mono,"
        "multiview-flags=(GstVideoMultiviewFlagsSet)0:ffffffff:/right-view-first,"
        "unknown=(string)\"a, \\\"b\\\"; "
        "c\",list=(int)<1,2>,nested=(structure)[inner,x=(double)0.1;]",
        "video/x-raw(format:Interlaced),format=NV12,width=64,height=48,interlace-mode=alternate",
        "video/x-raw,format=NV12,width=64,height=48,interlace-mode=fields"}) {
    set_case(caps);
    const GstVideoInfo info = info_of(caps);
    const Ref<GstBuffer> sent = random_bytes(info.size);
    link.sender.set_caps(caps);
    link.sender.push(adopt(gst_buffer_ref(sent.get())));
    const Ref<GstBuffer> got = link.receiver.pull();
    CHECK(
        gst_caps_is_strictly_equal(link.receiver.caps(), adopt(gst_caps_from_string(caps)).get()));
  }
}

TEST_ON(cuda_memory, the_producers_caps_decide_only_where_downstream_takes_both) {
  constexpr const char* cuda = "video/x-raw(memory:CUDAMemory)";
  constexpr const char* system = "video/x-raw";
  const std::string both = cat(cuda, ';', system);
  for (const auto& [sent, taken, expected] :
       std::vector<std::array<std::string, 3>>{{cuda, both, cuda},
                                               {system, both, system},
                                               {cuda, system, system},
                                               {system, cuda, cuda}}) {
    set_case(cat(sent, " into ", taken));
    Link link("lossless=true", "", {.caps = taken});
    link.sender.set_caps(sent + ",format=RGBA,width=64,height=48");
    link.sender.push_stamps(3, 1);
    link.receiver.expect_stamps(3, 1);
    CHECK(gst_caps_can_intersect(link.receiver.caps(),
                                 adopt(gst_caps_from_string(expected.c_str())).get()));
  }
}

TEST(a_downstream_that_cannot_take_the_stream_gets_one_clear_error) {
  Sender sender;
  sender.set_caps(stamp_caps());
  CHECK_SAYS(Receiver("", {.caps = "audio/x-raw"}).await_error(),
             "downstream cannot take the producer's stream, 'video/x-raw");
}

}  // namespace cudaipc::test::formats_suite
