// SPDX-License-Identifier: LGPL-2.1-or-later
// Streams keep their spacing, and their offset from each other, however they are joined.

#include <cmath>
#include <numeric>

#include "check/clips.h"
#include "check/pipelines.h"
#include "check/recording.h"

namespace cudaipc::test::alignment_suite {

namespace {

constexpr int64_t ms = GST_MSECOND;
constexpr const char* raw = "video/x-raw,format=GRAY8,width=16,height=16";

// Two sinks of one pipeline, which the test feeds with any times that it likes.
struct TwoStreams {
  TwoStreams(const std::string& source, const char* first_caps, int64_t latency, int64_t age)
      : producer(
            cat(branch("first", first_caps, latency), branch("second", "audio/x-raw", latency))),
        consumer(cat(src(cat("name=src1 address=", address("first"), ' ', source)),
                     "! fakesink name=first async=false ",
                     src(cat("name=src2 address=", address("second"), ' ', source)),
                     "! fakesink name=second async=false")),
        first(consumer.element("first")),
        second(consumer.element("second")) {
    // The producer has been running for `age`.
    const Ref<GstClock> clock(gst_system_clock_obtain());
    gst_element_set_start_time(producer.get(), GST_CLOCK_TIME_NONE);
    gst_element_set_base_time(producer.get(), gst_clock_get_time(clock.get()) - age);
    producer.play();
    push("first", 0);
    push("second", 0);
    EVENTUALLY(producer.stat("first-sink", "frames") == 1 &&
               producer.stat("second-sink", "frames") == 1);
    consumer.play();
    EVENTUALLY(producer.clients("first-sink") == 1 && producer.clients("second-sink") == 1);
  }
  ~TwoStreams() { consumer.set_state(GST_STATE_NULL); }

  static std::string branch(const char* name, const char* caps, int64_t latency) {
    return cat("appsrc is-live=true format=time min-latency=", latency, " name=", name,
               " caps=", caps, " ! ",
               sink(cat("sync=false async=false name=", name, "-sink address=", address(name))));
  }

  int64_t now() const {
    return static_cast<int64_t>(gst_element_get_current_running_time(producer.get()));
  }

  void push(const char* name, int64_t pts, guint flags = 0) const {
    const Ref<GstBuffer> buffer = random_bytes(256);
    buffer->pts = pts;
    buffer->duration = 40 * ms;
    GST_BUFFER_FLAG_SET(buffer.get(), flags);
    GstFlowReturn flow{};
    g_signal_emit_by_name(producer.element(name), "push-buffer", buffer.get(), &flow);
  }

  Pipeline producer;
  Pipeline consumer;
  Recording first;
  Recording second;
};

// In milliseconds.
std::vector<int64_t> running_times(Recording& recording, size_t count) {
  EVENTUALLY(recording.buffers().size() >= count);
  std::vector<int64_t> times;
  for (const Recording::Buffer& buffer : recording.buffers())
    times.push_back(std::llround(static_cast<double>(buffer.running_time.value()) / ms));
  return times;
}

void check_near(int64_t milliseconds, int64_t wanted) {
  CHECK_EQ(std::abs(milliseconds - wanted) <= 1 ? wanted : milliseconds, wanted);
}

}  // namespace

TEST(sound_keeps_its_offset_from_a_picture_that_waits_for_its_key_frame) {
  TwoStreams streams("lossless=true timestamp-mode=original", "video/x-test", 0, 10'000 * ms);
  streams.push("first", 10'000 * ms, GST_BUFFER_FLAG_DELTA_UNIT);
  streams.push("second", 10'000 * ms);
  CHECK_EQ(running_times(streams.second, 1).at(0), 0);
  streams.push("first", 13'100 * ms);
  CHECK_EQ(running_times(streams.first, 1).at(0), 3100);
}

TEST(running_time_starts_at_the_earliest_stream_whichever_comes_first) {
  TwoStreams streams("lossless=true timestamp-mode=original", "video/x-test", 0, 10'000 * ms);
  streams.push("first", 10'080 * ms);
  EVENTUALLY(streams.consumer.stat("src1", "frames") == 1);
  streams.push("second", 10'000 * ms);
  CHECK_EQ(running_times(streams.second, 1).at(0), 0);
  CHECK_EQ(running_times(streams.first, 1).at(0), 80);
}

TEST(live_streams_keep_their_spacing_and_offset_through_latency_and_a_reset) {
  TwoStreams streams("lossless=true", raw, 2000 * ms, 10'000 * ms);
  const auto latency = [&] {
    const Ref<GstQuery> query(gst_query_new_latency());
    GstClockTime least = 0;
    CHECK(gst_element_query(streams.consumer.element("src1"), query.get()));
    gst_query_parse_latency(query.get(), nullptr, &least, nullptr);
    return least;
  };
  // The source has heard of the producer's latency, and reports more than its processing deadline.
  EVENTUALLY(latency() > 20 * ms);
  const int64_t captured = streams.now() - 2000 * ms;
  for (const int64_t start : {captured, int64_t{0}}) {
    const size_t before = streams.first.buffers().size();
    for (int i = 0; i < 5; ++i) {
      streams.push("first", start + 40 * ms * i);
      streams.push("second", start + 40 * ms * i + 15 * ms);
    }
    const std::vector<int64_t> pictures = running_times(streams.first, before + 5);
    const std::vector<int64_t> sounds = running_times(streams.second, before + 5);
    CHECK(std::ranges::adjacent_find(pictures, std::greater_equal()) == pictures.end());
    for (size_t i = before + 1; i < before + 5; ++i)
      check_near(pictures[i] - pictures[i - 1], 40);
    check_near(sounds.back() - pictures.back(), 15);
  }
  // The frames are due as they come, and not 2 s later.
  CHECK(latency() < 1000 * ms);
}

TEST(a_cameras_outage_keeps_its_length_with_original_timestamps) {
  Pipeline recorder(src("lossless=true timestamp-mode=original forward-eos=false") +
                    "! fakesink name=end");
  Recording got(recorder.element("end"));
  recorder.play();
  const auto film = [&] {
    const size_t before = got.buffers().size();
    Pipeline camera(cat("videotestsrc is-live=true ! ", raw, ",framerate=50/1 ! ", sink()));
    camera.play();
    EVENTUALLY(got.buffers().size() >= before + 3);
  };
  film();
  const Duration away = time_of([] { std::this_thread::sleep_for(600ms); });
  const Duration at_most = away + time_of(film) + 1s;
  std::vector<int64_t> steps = running_times(got, 6);
  std::adjacent_difference(steps.begin(), steps.end(), steps.begin());
  const Duration longest = std::chrono::milliseconds(std::ranges::max(steps));
  CHECK(longest >= away && longest < at_most);
}

TEST(a_late_joiner_in_reverse_playback_starts_at_zero) {
  for (const std::string mode : {"original", "live"}) {
    set_case(mode);
    Sender sender;
    sender.set_caps(raw);
    GstSegment segment;
    gst_segment_init(&segment, GST_FORMAT_TIME);
    segment.rate = -1;
    segment.stop = 60'000 * ms;
    sender.send(gst_event_new_segment(&segment));
    const auto push = [&](int64_t pts) {
      Ref<GstBuffer> buffer = sender.frame();
      std::tie(buffer->pts, buffer->duration) = std::pair(pts, 40 * ms);
      sender.push(std::move(buffer));
    };
    push(59'960 * ms);
    Pipeline consumer(src("lossless=true timestamp-mode=" + mode) + "! fakesink name=end");
    Recording got(consumer.element("end"));
    consumer.play();
    sender.await_clients();
    push(59'000 * ms);
    push(58'960 * ms);
    const std::vector<int64_t> times = running_times(got, 2);
    // A picture that plays in reverse starts at its end, and lasts until its PTS.
    CHECK(mode == "original" ? times[0] == 40 : times[0] >= 0 && times[0] < 900);
    check_near(times[1] - times[0], 40);
    consumer.set_state(GST_STATE_NULL);
  }
}

TEST(a_compressed_stream_plays_in_reverse_as_it_does_without_a_link) {
  const std::string decode = cat("! h264parse ! ", any_element("avdec_h264 nvh264dec"),
                                 " ! video/x-raw ! fakesink name=end");
  const std::string file =
      cat("filesrc location=",
          clip("reverse.mp4", "-f lavfi -i testsrc2=s=192x160:r=25 -t 1.2 -c:v libx264 -g 10"),
          " ! qtdemux ");
  const auto play_backwards = [](Pipeline& pipeline) {
    pipeline.set_state(GST_STATE_PAUSED);
    pipeline.await(GST_MESSAGE_ASYNC_DONE);
    CHECK(gst_element_seek(pipeline.get(), -1, GST_FORMAT_TIME, GST_SEEK_FLAG_FLUSH,
                           GST_SEEK_TYPE_SET, 0, GST_SEEK_TYPE_SET, 1000 * ms));
    pipeline.await(GST_MESSAGE_ASYNC_DONE);
  };
  const auto pictures = [](Pipeline& pipeline, Recording& recording) {
    pipeline.await(GST_MESSAGE_EOS);
    pipeline.set_state(GST_STATE_NULL);
    std::string all;
    const std::vector<Recording::Buffer> frames = recording.shown();
    for (const Recording::Buffer& picture : frames) {
      CHECK(picture.running_time >= 0);
      all += cat(picture.content.substr(0, 6), '@',
                 (*picture.running_time - *frames[0].running_time) / ms, ' ');
    }
    CHECK_EQ(frames.size(), 25);
    return all;
  };
  Pipeline direct(file + decode);
  Recording alone(direct.element("end"));
  play_backwards(direct);
  const std::string wanted = pictures(direct.play(), alone);
  for (const std::string mode : {"original", "live"}) {
    set_case(mode);
    Pipeline producer(cat(file, "! ", sink("sync=false")));
    Pipeline consumer(cat(src("lossless=true timestamp-mode=" + mode), decode));
    Recording got(consumer.element("end"));
    play_backwards(producer);
    consumer.play();
    EVENTUALLY(producer.clients() == 1);
    producer.play();
    CHECK_EQ(pictures(consumer, got), wanted);
  }
}

TEST(a_synchronising_sink_shows_a_producer_that_runs_ahead_of_the_clock) {
  Pipeline producer(cat("videotestsrc ! ", raw, ",framerate=25/1 ! identity sleep-time=200 ! ",
                        sink("sync=false")));
  producer.play();
  EVENTUALLY(producer.stat("sink", "frames") > 1000);
  Pipeline consumer(src() + "! fakesink name=end sync=true");
  consumer.play();
  CHECK(time_of([&] { EVENTUALLY(consumer.stat("end", "rendered") >= 25); }) < 3s);
}

TEST(playbin3_goes_on_showing_frames_with_the_next_producer) {
  need_elements({"playbin3"});
  Pipeline player("playbin3 uri=cudaipc://" + address());
  // The sink's own count starts again with each stream.
  static std::atomic<int> shown{0};
  GstElement* screen = gst_parse_launch("fakesink sync=true signal-handoffs=true", nullptr);
  g_signal_connect(screen, "handoff", G_CALLBACK(+[] { ++shown; }), nullptr);
  g_object_set(player.get(), "video-sink", screen, nullptr);
  const auto keep_going = +[](GstElement*, GstElement* source) {
    g_object_set(source, "forward-eos", FALSE, "connection-timeout", 0, nullptr);
  };
  g_signal_connect(player.get(), "source-setup", G_CALLBACK(keep_going), nullptr);
  player.play();
  for (const int goal : {150, 190}) {
    Pipeline producer(cat("videotestsrc is-live=true ! ", raw, ",framerate=100/1 ! ", sink()));
    producer.play();
    const Duration took = time_of([&] { EVENTUALLY(shown >= goal); });
    CHECK(goal == 150 || took < 1200ms);
  }
}

}  // namespace cudaipc::test::alignment_suite
