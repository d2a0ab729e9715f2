// SPDX-License-Identifier: LGPL-2.1-or-later
// Small buffers share slots, and a default window bounds them by their bytes.

#include <set>

#include "check/clips.h"
#include "check/mocks.h"
#include "check/pipelines.h"
#include "check/recording.h"
#include "producer/producer.h"

namespace cudaipc::test::packets_suite {

namespace {

std::string packet(int number) {
  std::string text = cat(number);
  text.resize(188, '.');
  return text;
}

void push_packets(Sender& sender, int first, int count) {
  for (int i = first; i < first + count; ++i)
    CHECK_EQ(sender.push(buffer_of(packet(i))), GST_FLOW_OK);
}

std::string text_of(const Ref<GstBuffer>& buffer) {
  const std::vector<uint8_t> bytes = bytes_of(buffer.get());
  return {bytes.begin(), bytes.end()};
}

}  // namespace

TEST(a_default_consumer_gets_every_frame_of_a_transport_stream_with_large_key_frames) {
  const std::string decoder = any_element("nvh264dec avdec_h264");
  need_elements({"h264parse", "mpegtsmux", "tsdemux"});
  const std::string file = clip("noise.mp4",
                                "-f lavfi -i testsrc2=s=640x360:r=50,noise=alls=40 -frames:v 75 "
                                "-c:v libx264 -preset veryfast -g 25 -qp 24");
  Pipeline producer(cat("filesrc location=", file,
                        " ! qtdemux ! h264parse name=parser ! mpegtsmux ! ",
                        sink("min-clients=1")));
  Pipeline consumer(cat(src(), "! tsdemux ! h264parse ! ", decoder, " ! fakesink name=end"));
  Recording frames(producer.element("parser"));
  producer.play();
  consumer.play().await(GST_MESSAGE_EOS);
  CHECK(frames.buffers().front().size > 100'000);
  CHECK_EQ(consumer.stat("end", "rendered"), 75);
  CHECK_EQ(consumer.stat("src", "skipped"), 0);
  producer.set_state(GST_STATE_NULL);
}

TEST(a_burst_waits_whole_in_a_few_slots) {
  Link link("");
  link.sender.set_caps("video/x-test");
  push_packets(link.sender, 0, 5000);
  CHECK(link.sender.stat("sink", "held") <= 5);
  for (int i = 0; i < 5000; ++i)
    CHECK_EQ(text_of(link.receiver.pull()), packet(i));
  CHECK_EQ(link.receiver.stat("src", "copied"), 0);
  EVENTUALLY(link.sender.stat("sink", "held") == 0);
}

TEST(a_burst_of_header_packets_fits_the_backlog_and_reaches_a_late_joiner) {
  constexpr int count = 2000;
  Sender sender;
  sender.set_caps("video/x-test");
  MockConsumer not_reading;
  not_reading.join();
  for (int i = 0; i < count; ++i) {
    Ref<GstBuffer> header = buffer_of(packet(i));
    GST_BUFFER_FLAG_SET(header.get(), GST_BUFFER_FLAG_HEADER);
    if (i > 0)
      GST_BUFFER_FLAG_SET(header.get(), GST_BUFFER_FLAG_DELTA_UNIT);
    CHECK_EQ(sender.push(std::move(header)), GST_FLOW_OK);
  }
  CHECK_EQ(sender.stat("sink", "skipped"), 0);

  Receiver late;
  sender.await_clients(2);
  push_packets(sender, count, 1);
  for (int i = 0; i <= count; ++i)
    CHECK_EQ(text_of(late.pull()), packet(i));
}

TEST(a_packet_that_is_kept_stays_as_it_was) {
  Link link;
  link.sender.set_caps("video/x-test");
  push_packets(link.sender, 0, 1);
  const Ref<GstBuffer> kept = link.receiver.pull();
  for (int i = 1; i < 3000; ++i) {
    push_packets(link.sender, i, 1);
    CHECK_EQ(text_of(link.receiver.pull()), packet(i));
  }
  CHECK_EQ(text_of(kept), packet(0));
}

TEST(a_consumer_that_releases_nothing_holds_16_mib_of_packets) {
  Sender sender;
  sender.set_caps("video/x-test");
  MockConsumer mock;
  mock.join();
  for (int i = 0; i < 1100; ++i)
    sender.push(random_bytes(16U << 10U));
  // The newest is still kept for it.
  CHECK_EQ(sender.stat("sink", "skipped"), 1100 - 1024 - 1);
  CHECK(sender.stat("sink", "pool-bytes") <= 17U << 20U);
}

TEST(a_downstream_that_keeps_every_packet_gets_copies_and_loses_none) {
  Link link("");
  link.sender.set_caps("video/x-test");
  std::vector<Ref<GstBuffer>> kept;
  for (int burst = 0; burst < 12; ++burst) {
    for (int i = 0; i < 100; ++i)
      link.sender.push(random_bytes(16U << 10U));
    for (int i = 0; i < 100; ++i)
      kept.push_back(link.receiver.pull());
  }
  CHECK_EQ(link.receiver.stat("src", "skipped"), 0);
  CHECK(link.receiver.stat("src", "copied") > 0);
}

TEST(a_lossy_consumer_falls_at_most_two_seconds_behind_a_stream_of_packets) {
  Link link("");
  link.sender.set_caps("video/x-test");
  const Time start = Clock::now();
  int count = 0;
  EVENTUALLY(push_packets(link.sender, count++, 1), link.receiver.stat("src", "skipped") > 0);
  CHECK(Clock::now() - start >= 2s && Clock::now() - start < 4s);
  CHECK(count > 64);
}

TEST(a_lossless_consumer_that_takes_longer_than_stall_timeout_for_a_slot_is_not_stalled) {
  Sender sender("stall-timeout=0.5");
  sender.set_caps("video/x-test");
  MockConsumer mock;
  mock.join({.lossless = true});
  const std::jthread pushing([&] {
    for (int i = 0; i < 1025; ++i)
      sender.push(random_bytes(16U << 10U));
  });
  EVENTUALLY(sender.stat("sink", "frames") == 1024);
  for (int i = 0; i < 16; ++i) {
    std::this_thread::sleep_for(80ms);
    mock.send(wire::Release{{}, {mock.expect<wire::Frame>().sequence}});
  }
  EVENTUALLY(sender.stat("sink", "frames") == 1025);
  CHECK_EQ(sender.stat("sink", "skipped"), 0);
}

TEST(the_end_waits_for_a_lossless_consumer_that_is_still_working_through_its_backlog) {
  for (const bool has_failed : {false, true}) {
    set_case(has_failed ? "suspended" : "ended");
    Producer producer({.address = address(), .stall_timeout = 500ms});
    MockConsumer mock;
    mock.join({.lossless = true});
    producer.set_stream({});
    for (int i = 0; i < 20; ++i) {
      wire::Frame frame{.metas = wire::Bytes(wire::mebibyte)};
      producer.publish(frame, {}, {});
    }
    const std::jthread reading([&] {
      for (int i = 0; i < 20; ++i) {
        std::this_thread::sleep_for(60ms);
        mock.send(wire::Release{{}, {mock.expect<wire::Frame>().sequence}});
      }
    });
    if (has_failed)
      producer.suspend_stream("the camera is gone");
    const Duration took = time_of([&] {
      CHECK((has_failed ? producer.flush() : producer.end_stream()) == Producer::Outcome::done);
    });
    CHECK(took > 500ms);
  }
}

TEST(a_window_that_has_shrunk_takes_no_more_packets) {
  WindowUse use;
  for (wire::SlotId slot = 1; slot <= 9; ++slot)
    use.add(slot);
  CHECK(use.has_room(9, 9));
  CHECK(!use.has_room(9, 8));
}

}  // namespace cudaipc::test::packets_suite
