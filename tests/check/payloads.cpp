// SPDX-License-Identifier: LGPL-2.1-or-later
// Audio, compressed streams and tensors cross as opaque bytes.

#include <gst/audio/audio.h>

#include "check/pipelines.h"

namespace cudaipc::test::payloads_suite {
using namespace std::string_literals;

namespace {

std::string text_of(GstBuffer* buffer) {
  const std::vector<uint8_t> bytes = bytes_of(buffer);
  return {bytes.begin(), bytes.end()};
}

void push(Sender& sender, const std::string& text, guint flags = 0) {
  Ref<GstBuffer> buffer = buffer_of(text);
  GST_BUFFER_FLAG_SET(buffer.get(), flags);
  CHECK_EQ(sender.push(std::move(buffer)), GST_FLOW_OK);
}

constexpr guint delta = GST_BUFFER_FLAG_DELTA_UNIT;
constexpr guint header = GST_BUFFER_FLAG_HEADER;

}  // namespace

TEST(buffers_of_wildly_varying_size_cross_and_reuse_slots) {
  Link link;
  link.sender.set_caps("video/x-test");
  for (int i = 0; i < 300; ++i) {
    const size_t size =
        std::array<size_t, 6>{1, 300, 0, 3000000, 20000, 5000}.at(i % 6) + (i % 6 == 2 ? 0 : i);
    const Ref<GstBuffer> sent = size > 0 ? random_bytes(size) : adopt(gst_buffer_new());
    link.sender.push(adopt(gst_buffer_ref(sent.get())));
    CHECK(bytes_of(link.receiver.pull().get()) == bytes_of(sent.get()));
  }
  CHECK(link.sender.stat("sink", "pool-bytes") < 16U << 20U);
}

TEST(a_buffer_list_arrives_buffer_by_buffer_and_may_fill_the_window) {
  Link link;
  link.sender.set_caps("application/x-rtp");
  GstBufferList* list = gst_buffer_list_new();
  for (int i = 0; i < 64; ++i)
    gst_buffer_list_add(list, buffer_of(cat("packet ", i)).release());
  CHECK_EQ(gst_pad_push_list(link.sender.pad(), list), GST_FLOW_OK);
  for (int i = 0; i < 64; ++i)
    CHECK_EQ(text_of(link.receiver.pull().get()), cat("packet ", i));
}

TEST(buffer_size_does_not_limit_other_payloads) {
  Link link("buffer-size=1");
  link.sender.set_caps("audio/x-test");
  for (int i = 0; i < 60; ++i)
    push(link.sender, cat(i));
  for (int i = 0; i < 60; ++i)
    CHECK_EQ(text_of(link.receiver.pull().get()), cat(i));
}

TEST(a_byte_stream_without_caps_crosses_with_its_segment) {
  Pipeline producer("fakesrc num-buffers=3 sizetype=fixed sizemax=100 filltype=pattern ! " +
                    sink("min-clients=1"));
  Receiver receiver;
  producer.play();
  for (int i = 0; i < 3; ++i) {
    const Ref<GstBuffer> got = receiver.pull();
    CHECK_EQ(bytes_of(got.get()).at(99), 99);
    CHECK_EQ(GST_BUFFER_OFFSET(got.get()), 100 * i);
  }
  CHECK(!receiver.caps());
  CHECK_EQ(receiver.segment().format, GST_FORMAT_BYTES);
  receiver.pull_event(GST_EVENT_EOS);
}

TEST(planar_audio_keeps_its_layout) {
  Link link;
  const char* caps =
      "audio/"
      "x-raw,format=F32LE,layout=non-interleaved,rate=48000,channels=2,channel-mask=(bitmask)3";
  GstAudioInfo info;
  gst_audio_info_from_caps(&info, adopt(gst_caps_from_string(caps)).get());
  const Ref<GstBuffer> sent = random_bytes(1000);
  std::array<gsize, 2> offsets{520, 8};
  gst_buffer_add_audio_meta(sent.get(), &info, 100, offsets.data());
  link.sender.set_caps(caps);
  link.sender.push(adopt(gst_buffer_ref(sent.get())));

  const Ref<GstBuffer> got = link.receiver.pull();
  const GstAudioMeta* meta = gst_buffer_get_audio_meta(got.get());
  CHECK(bytes_of(got.get()) == bytes_of(sent.get()));
  CHECK(meta && meta->samples == 100 && meta->offsets[0] == 520 && meta->offsets[1] == 8);
}

TEST_ON(gpu, a_tensor_lives_on_the_gpu_and_a_plain_map_is_a_counted_download) {
  for (const auto& [mode, copies] : {std::pair("auto", 0), std::pair("copy", 1)}) {
    Link link(cat("lossless=true io-mode=", mode));
    link.sender.set_caps("other/tensors,dimensions=3:224:224");
    push(link.sender, "weights");
    const Ref<GstBuffer> got = link.receiver.pull();
    CHECK(gst_memory_is_type(gst_buffer_peek_memory(got.get(), 0), "cudaipc.device"));
    CHECK_EQ(text_of(got.get()), "weights");
    CHECK_EQ(link.receiver.stat("src", "copied"), copies);
    CHECK_EQ(gst_buffer_memcmp(got.get(), 0, "weights", 7), 0);
    CHECK_EQ(link.receiver.stat("src", "copied"), copies + 1);
  }
}

TEST_ON(gpu, auto_puts_raw_video_on_the_gpu_and_the_rest_in_host_memory) {
  Link link("lossless=true", "backend=auto");
  link.sender.push_stamps(1, 1);
  CHECK(is_on_device(gst_buffer_peek_memory(link.receiver.pull().get(), 0)));
  link.sender.set_caps("audio/x-test");
  push(link.sender, "sound");
  CHECK(!is_on_device(gst_buffer_peek_memory(link.receiver.pull().get(), 0)));
}

TEST(a_late_joiner_starts_at_a_key_frame_after_the_headers) {
  Sender sender;
  sender.set_caps("video/x-test");
  push(sender, "old header", header);
  push(sender, "key 0");
  push(sender, "header 1", header);
  push(sender, "header 2", header);
  push(sender, "key 1");
  Receiver receiver;
  sender.await_clients();
  push(sender, "delta", delta);
  push(sender, "key 2");
  push(sender, "delta 2", delta);

  const Ref<GstBuffer> first = receiver.pull();
  CHECK_EQ(text_of(first.get()), "header 1");
  CHECK(GST_BUFFER_IS_DISCONT(first.get()) && GST_BUFFER_FLAG_IS_SET(first.get(), header));
  for (const char* expected : {"header 2", "key 2", "delta 2"})
    CHECK_EQ(text_of(receiver.pull().get()), expected);
  CHECK_EQ(receiver.stat("src", "skipped"), 1);
}

TEST(after_a_drop_the_stream_resumes_at_a_key_frame_with_the_streamheader) {
  Link link("window=4 io-mode=import");
  link.sender.set_caps("video/x-test,streamheader=(buffer)<6869>");
  push(link.sender, "key 0");
  EVENTUALLY(link.receiver.has_buffer());
  for (int i = 0; i < 10; ++i)
    push(link.sender, "delta", delta);
  EVENTUALLY(link.receiver.stat("src", "skipped") > 0);
  CHECK_EQ(text_of(link.receiver.pull().get()), "key 0");
  EVENTUALLY(link.sender.stat("sink", "held") == 0);
  push(link.sender, "key 1");
  CHECK_EQ(text_of(link.receiver.pull().get()), "hi");
  CHECK_EQ(text_of(link.receiver.pull().get()), "key 1");
}

TEST(a_late_joiner_gets_the_parameter_sets_of_a_byte_stream) {
  const auto unit = [](char type) { return "\0\0\0\1"s + type + "\1body"; };
  for (const auto& [caps, sets, slice] :
       {std::tuple("video/x-h264", unit(0x67) + unit(0x68), unit(0x65)),
        std::tuple("video/x-h265", unit(0x40) + unit(0x42) + unit(0x44), unit(0x26))}) {
    set_case(caps);
    Sender sender;
    sender.set_caps(cat(caps, ",stream-format=byte-stream,alignment=au"));
    push(sender, sets + slice + "first", header);
    Receiver receiver;
    sender.await_clients();
    push(sender, slice + "second");
    CHECK_EQ(text_of(receiver.pull().get()), sets + slice + "second");
  }
}

TEST(a_late_joiner_decodes_a_real_stream) {
  const char* decoder = target() == "cuda" ? "nvh264dec" : "avdec_h264";
  need_elements({"x264enc", "h264parse", decoder});
  // Only the first key frame of this stream has the parameter sets.
  Pipeline producer(
      "videotestsrc is-live=true ! video/x-raw,format=I420,framerate=100/1 ! x264enc "
      "tune=zerolatency key-int-max=20 ! video/x-h264,stream-format=avc ! h264parse ! "
      "video/x-h264,stream-format=byte-stream ! " +
      sink());
  producer.play();
  EVENTUALLY(producer.stat("sink", "frames") > 5);
  Pipeline consumer(src("num-buffers=30 lossless=true") +
                    cat("! ", decoder, " ! fakesink name=end"));
  consumer.play().await(GST_MESSAGE_EOS);
  CHECK_EQ(consumer.stat("end", "rendered"), 30);
}

}  // namespace cudaipc::test::payloads_suite
