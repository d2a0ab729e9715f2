// SPDX-License-Identifier: LGPL-2.1-or-later
// Timestamps, latency and freshness.

#include <map>

#include "check/pipelines.h"

namespace cudaipc::test::timing_suite {

namespace {

void use_clock(GstElement* pipeline, GstClockType type) {
  const Ref<GstClock> clock(GST_CLOCK(
      gst_object_ref_sink(g_object_new(GST_TYPE_SYSTEM_CLOCK, "clock-type", type, nullptr))));
  gst_pipeline_use_clock(GST_PIPELINE(pipeline), clock.get());
}

// The PTS of every buffer that reaches an element, by the buffer's offset.
class Stamps {
 public:
  Stamps(GstElement* element) {  // NOLINT(google-explicit-constructor)
    const auto note = [](GstPad*, GstPadProbeInfo* info, gpointer data) {
      auto& self = *static_cast<Stamps*>(data);
      const GstBuffer* buffer = GST_PAD_PROBE_INFO_BUFFER(info);
      const std::lock_guard lock(self.mutex_);
      self.pts_[buffer->offset] = static_cast<int64_t>(buffer->pts);
      return GST_PAD_PROBE_OK;
    };
    gst_pad_add_probe(adopt(gst_element_get_static_pad(element, "sink")).get(),
                      GST_PAD_PROBE_TYPE_BUFFER, note, this, nullptr);
  }

  std::map<guint64, int64_t> get() {
    const std::lock_guard lock(mutex_);
    return pts_;
  }

 private:
  std::mutex mutex_;
  std::map<guint64, int64_t> pts_;
};

// How far the link has moved the stream's times, for ten frames to come.
std::vector<int64_t> next_shifts(Stamps& sent, Stamps& got) {
  const size_t start = got.get().size() + 10;
  EVENTUALLY(got.get().size() >= start + 10);
  const auto received = got.get();
  const auto originals = sent.get();
  std::vector<int64_t> shifts;
  for (auto frame = received.rbegin(); shifts.size() < 10; ++frame)
    shifts.push_back(frame->second - originals.at(frame->first));
  return shifts;
}

GstClockTime running_time(const Receiver& receiver, const Ref<GstBuffer>& buffer) {
  return gst_segment_to_running_time(&receiver.segment(), GST_FORMAT_TIME,
                                     GST_BUFFER_PTS(buffer.get()));
}

}  // namespace

TEST(audio_and_video_keep_their_offset_across_clocks_starts_and_pauses) {
  constexpr auto monotonic = GST_CLOCK_TYPE_MONOTONIC;
  constexpr auto realtime = GST_CLOCK_TYPE_REALTIME;
  for (const auto& [theirs, ours] :
       {std::pair(monotonic, monotonic), std::pair(monotonic, realtime),
        std::pair(realtime, monotonic)}) {
    set_case(cat("clock types ", theirs, " and ", ours));
    Pipeline producer(cat("stampsrc fps=100 ! ", stamp_caps(), " ! ", sink(),
                          "audiotestsrc is-live=true samplesperbuffer=441 ! ",
                          sink("name=audio address=" + address("audio"))));
    Pipeline consumer(cat(src(), "! fakesink name=video ",
                          src("name=src2 address=" + address("audio")), "! fakesink name=audio"));
    Stamps video_sent(producer.element("sink"));
    Stamps audio_sent(producer.element("audio"));
    Stamps video(consumer.element("video"));
    Stamps audio(consumer.element("audio"));
    use_clock(producer.get(), theirs);
    use_clock(consumer.get(), ours);
    producer.play();
    EVENTUALLY(producer.stat("sink", "frames") > 20);
    consumer.play();

    for (Pipeline* paused : {static_cast<Pipeline*>(nullptr), &producer, &consumer}) {
      if (paused) {
        paused->set_state(GST_STATE_PAUSED);
        std::this_thread::sleep_for(150ms);  // The pause itself.
        paused->play();
      }
      std::vector<int64_t> shifts = next_shifts(video_sent, video);
      std::ranges::copy(next_shifts(audio_sent, audio), std::back_inserter(shifts));
      CHECK(std::ranges::max(shifts) - std::ranges::min(shifts) < GST_MSECOND);
      // And the times are this pipeline's: the newest frame was captured just now.
      const auto age =
          static_cast<int64_t>(gst_element_get_current_running_time(consumer.element("src"))) -
          video.get().rbegin()->second;
      CHECK(age > -20 * GST_MSECOND && age < 140 * GST_MSECOND);
    }
    consumer.set_state(GST_STATE_NULL);
    producer.set_state(GST_STATE_NULL);
  }
}

TEST(the_source_reports_the_producers_latency_and_its_own_deadline) {
  Link link("processing-deadline=5000000");
  link.sender.answer_latency(70 * GST_MSECOND);
  link.sender.push_stamps(0, 1);
  link.receiver.pull();
  link.receiver.await(GST_MESSAGE_LATENCY);
  const Ref<GstQuery> query(gst_query_new_latency());
  gboolean is_live = FALSE;
  GstClockTime least = 0;
  CHECK(gst_pad_peer_query(link.receiver.pad(), query.get()));
  gst_query_parse_latency(query.get(), &is_live, &least, nullptr);
  CHECK(is_live);
  CHECK_EQ(least, 75 * GST_MSECOND);
}

TEST(a_synchronising_sink_downstream_drops_nothing_from_a_producer_with_latency) {
  for (const char* sync : {"sync=true", "sync=false"}) {
    set_case(sync);
    // Each audio buffer leaves its source 300 ms after its timestamp.
    Pipeline producer(
        "audiotestsrc is-live=true samplesperbuffer=13230 num-buffers=6 ! audio/x-raw,rate=44100 "
        "! " +
        sink(cat("min-clients=1 ", sync)));
    Pipeline consumer(src("processing-deadline=200000000") +
                      "! fakesink name=end sync=true max-lateness=0");
    std::atomic<GstClockTimeDiff> latest = -GST_SECOND;
    g_object_set(consumer.element("end"), "qos", TRUE, nullptr);
    gst_pad_add_probe(
        adopt(gst_element_get_static_pad(consumer.element("src"), "src")).get(),
        GST_PAD_PROBE_TYPE_EVENT_UPSTREAM,
        [](GstPad*, GstPadProbeInfo* info, gpointer worst) {
          GstClockTimeDiff lateness = 0;
          if (GST_EVENT_TYPE(GST_PAD_PROBE_INFO_EVENT(info)) == GST_EVENT_QOS) {
            gst_event_parse_qos(GST_PAD_PROBE_INFO_EVENT(info), nullptr, nullptr, &lateness,
                                nullptr);
            *static_cast<std::atomic<GstClockTimeDiff>*>(worst) = lateness;
          }
          return GST_PAD_PROBE_OK;
        },
        &latest, nullptr);
    consumer.play();
    producer.set_state(GST_STATE_PAUSED);
    EVENTUALLY(producer.clients() == 1);
    producer.play();
    consumer.await(GST_MESSAGE_EOS);
    CHECK_EQ(consumer.stat("end", "dropped"), 0);
    CHECK_EQ(consumer.stat("end", "rendered"), 6);
    CHECK(latest > -GST_SECOND && latest <= 0);
  }
}

TEST(time_never_runs_backwards_across_a_reconnect) {
  for (const std::string mode : {"live", "original"}) {
    set_case(mode);
    Receiver receiver("lossless=true forward-eos=false timestamp-mode=" + mode);
    std::vector<GstClockTime> times;
    for (int round = 0; round < 3; ++round) {
      Sender sender("min-clients=1");
      sender.set_caps(stamp_caps());
      for (const uint32_t milliseconds : {0, 5000, 10000}) {
        sender.push_stamps(milliseconds, 1);
        const Ref<GstBuffer> buffer = receiver.pull();
        CHECK_EQ(GST_BUFFER_IS_DISCONT(buffer.get()) != 0, milliseconds == 0);
        times.push_back(running_time(receiver, buffer));
      }
      CHECK(std::abs(GST_CLOCK_DIFF(times.end()[-2], times.back()) - 5 * GST_SECOND) < GST_MSECOND);
    }
    CHECK(std::ranges::adjacent_find(times, std::greater_equal()) == times.end());
  }
}

TEST(a_flushing_seek_in_the_producer_is_a_clean_discontinuity) {
  for (const std::string mode : {"live", "original"}) {
    set_case(mode);
    Pipeline producer("videotestsrc ! video/x-raw,width=64,height=48,framerate=50/1 ! " +
                      sink("min-clients=1"));
    Receiver receiver("lossless=true timestamp-mode=" + mode);
    producer.play();
    GstClockTime last = 0;
    for (int i = 0; i < 5; ++i)
      last = running_time(receiver, receiver.pull());
    CHECK(gst_element_seek_simple(producer.get(), GST_FORMAT_TIME, GST_SEEK_FLAG_FLUSH,
                                  60 * GST_SECOND));

    for (guint64 frame = 0; frame < 3003;) {
      const Ref<GstBuffer> buffer = receiver.pull();
      frame = GST_BUFFER_OFFSET(buffer.get());
      const GstClockTime time = running_time(receiver, buffer);
      CHECK_EQ(GST_BUFFER_IS_DISCONT(buffer.get()) != 0, frame == 3000);
      CHECK(time > last && time < last + 2 * GST_SECOND);
      CHECK(mode == "live" || GST_BUFFER_PTS(buffer.get()) == frame * 20 * GST_MSECOND);
      last = time;
    }
  }
}

TEST(original_mode_is_not_live_and_prerolls) {
  Pipeline producer(cat("stampsrc ! ", stamp_caps(), " ! ", sink("min-clients=1")));
  Pipeline consumer(src("timestamp-mode=original") + "! fakesink");
  CHECK_EQ(consumer.set_state(GST_STATE_PAUSED), GST_STATE_CHANGE_ASYNC);
  producer.play();
  consumer.await(GST_MESSAGE_ASYNC_DONE);
  CHECK_EQ(Pipeline(src() + "! fakesink").set_state(GST_STATE_PAUSED), GST_STATE_CHANGE_NO_PREROLL);
}

TEST(with_buffer_size_one_a_slow_consumer_gets_a_frame_at_most_two_periods_old) {
  constexpr GstClockTime period = GST_SECOND / 8;
  Pipeline producer(cat("stampsrc fps=8 ! ", stamp_caps(), " ! ", sink()));
  Pipeline consumer(src("buffer-size=1 num-buffers=6") +
                    cat("! stampsink name=check delay=", 10 * period / GST_USECOND));
  static std::atomic<GstClockTimeDiff> oldest = 0;
  gst_pad_add_probe(
      adopt(gst_element_get_static_pad(consumer.element("src"), "src")).get(),
      GST_PAD_PROBE_TYPE_BUFFER,
      [](GstPad* pad, GstPadProbeInfo* info, gpointer) {
        const GstClockTime now = gst_element_get_current_running_time(GST_PAD_PARENT(pad));
        oldest = std::max(oldest.load(), GST_CLOCK_DIFF(GST_PAD_PROBE_INFO_BUFFER(info)->pts, now));
        return GST_PAD_PROBE_OK;
      },
      nullptr, nullptr);
  producer.play();
  EVENTUALLY(producer.stat("sink", "frames") > 2);
  consumer.play().await(GST_MESSAGE_EOS);
  CHECK(consumer.stat("src", "skipped") >= 40);
  CHECK(oldest > 0 && oldest <= static_cast<GstClockTimeDiff>(2 * period));
}

}  // namespace cudaipc::test::timing_suite
