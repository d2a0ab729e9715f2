// SPDX-License-Identifier: LGPL-2.1-or-later
// A stage that is written in C passes on all that a stage of elements does.

#include "check/pipelines.h"
#include "cudaipc.h"

namespace cudaipc::test::stages_suite {
namespace {

// From the test's address to "next", until the end of the stream.
class ProgramStage {
 public:
  explicit ProgramStage(Duration delay) {
    cudaipc_producer_options host = CUDAIPC_PRODUCER_OPTIONS_INIT;
    host.backend = CUDAIPC_BACKEND_HOST;
    CHECK_EQ(cudaipc_producer_open(address("next").c_str(), &host, &producer_), CUDAIPC_OK);
    thread_ = std::jthread([this, delay](const std::stop_token& stop) { run(stop, delay); });
  }

 private:
  void run(const std::stop_token& stop, Duration delay) {
    cudaipc_consumer_options options = CUDAIPC_CONSUMER_OPTIONS_INIT;
    options.lossless = true;
    cudaipc_consumer* consumer = nullptr;
    CHECK_EQ(cudaipc_producer_wait_for_consumers(producer_, 1, CUDAIPC_FOREVER), CUDAIPC_OK);
    CHECK_EQ(cudaipc_consumer_open(address().c_str(), &options, &consumer), CUDAIPC_OK);
    for (cudaipc_frame* frame = nullptr;
         !stop.stop_requested() && cudaipc_consumer_receive(consumer, 20, &frame) != CUDAIPC_END;) {
      if (!frame)
        continue;
      std::this_thread::sleep_for(delay);
      CHECK_EQ(
          cudaipc_producer_forward(producer_, frame, nullptr, CUDAIPC_NO_STREAM, CUDAIPC_FOREVER),
          CUDAIPC_OK);
      cudaipc_frame_release(frame, CUDAIPC_NO_STREAM);
    }
    cudaipc_consumer_close(consumer);
    cudaipc_producer_close(producer_, nullptr);
  }

  cudaipc_producer* producer_ = nullptr;
  std::jthread thread_;
};

// Runs `check` with a stage of each kind, which takes `delay` for a frame.
void with_each_stage(const std::string& mode, Duration delay,
                     const std::function<void(Sender&, Receiver&)>& check) {
  for (const bool is_program : {false, true}) {
    set_case(is_program ? "a program" : "elements");
    Sender sender;
    std::optional<ProgramStage> program;
    std::optional<Pipeline> elements;
    if (is_program) {
      program.emplace(delay);
    } else {
      elements.emplace(
          cat(src("lossless=true timestamp-mode=original"), " ! identity sleep-time=", delay / 1us,
              " ! ", sink("sync=false async=false min-clients=1 address=" + address("next"))));
      elements->play();
    }
    Receiver receiver(cat("lossless=true timestamp-mode=", mode, " address=", address("next")));
    sender.await_clients();
    sender.set_caps(stamp_caps());
    check(sender, receiver);
  }
}

void push_at(Sender& sender, uint32_t stamp, GstClockTime time) {
  Ref<GstBuffer> buffer = sender.stamped(stamp);
  GST_BUFFER_PTS(buffer.get()) = time;
  CHECK_EQ(sender.push(std::move(buffer)), GST_FLOW_OK);
}

GstEvent* custom(GstEventType type, const char* name) {
  return gst_event_new_custom(type, gst_structure_new_empty(name));
}

}  // namespace

TEST(gaps_custom_events_and_late_tags_need_no_frame_behind_them) {
  with_each_stage("original", {}, [](Sender& sender, Receiver& receiver) {
    push_at(sender, 0, 0);
    sender.send(custom(GST_EVENT_CUSTOM_DOWNSTREAM, "between"));
    push_at(sender, 1, GST_SECOND);
    receiver.expect_stamps(0, 1);
    CHECK(gst_event_has_name(receiver.pull_event(GST_EVENT_CUSTOM_DOWNSTREAM).get(), "between"));
    receiver.expect_stamps(1, 1);

    sender.send(gst_event_new_gap(2 * GST_SECOND, GST_SECOND));
    GstClockTime start = 0;
    gst_event_parse_gap(receiver.pull_event(GST_EVENT_GAP).get(), &start, nullptr);
    CHECK_EQ(start, 2 * GST_SECOND);
    sender.send(gst_event_new_tag(gst_tag_list_new(GST_TAG_TITLE, "last", nullptr)));
    sender.send(gst_event_new_eos());
    receiver.pull_event(GST_EVENT_TAG);
    receiver.pull_event(GST_EVENT_EOS);
  });
}

TEST(a_key_frame_request_goes_upstream) {
  with_each_stage("original", {}, [](Sender& sender, Receiver& receiver) {
    push_at(sender, 0, 0);
    receiver.expect_stamps(0, 1);
    CHECK(gst_pad_push_event(
        receiver.pad(), gst_video_event_new_upstream_force_key_unit(GST_CLOCK_TIME_NONE, TRUE, 1)));
    CHECK(gst_video_event_is_force_key_unit(sender.await_upstream_event().get()));
  });
}

TEST(after_a_flush_the_running_time_goes_on) {
  with_each_stage("original", {}, [](Sender& sender, Receiver& receiver) {
    push_at(sender, 0, 0);
    push_at(sender, 1, 5 * GST_SECOND);
    receiver.expect_stamps(0, 2);
    GstSegment segment;
    gst_segment_init(&segment, GST_FORMAT_TIME);
    sender.send(gst_event_new_flush_start());
    sender.send(gst_event_new_flush_stop(TRUE));
    sender.send(gst_event_new_segment(&segment));
    push_at(sender, 2, 0);
    const Ref<GstBuffer> next = receiver.pull();
    CHECK(GST_BUFFER_IS_DISCONT(next.get()));
    CHECK(gst_segment_to_running_time(&receiver.segment(), GST_FORMAT_TIME,
                                      GST_BUFFER_PTS(next.get())) >= 5 * GST_SECOND);
  });
}

TEST(a_stages_own_delay_counts_in_the_latency_behind_it) {
  with_each_stage("live", 300ms, [](Sender& sender, Receiver& receiver) {
    sender.answer_latency(0);
    for (uint32_t stamp = 0; stamp < 2; ++stamp) {
      push_at(sender, stamp, gst_element_get_current_running_time(sender.get()));
      receiver.expect_stamps(stamp, 1);
    }
    const Ref<GstQuery> query(gst_query_new_latency());
    GstClockTime latency = 0;
    CHECK(gst_pad_peer_query(receiver.pad(), query.get()));
    gst_query_parse_latency(query.get(), nullptr, &latency, nullptr);
    // The source may have made up for some of it with a head start.
    CHECK(latency > 60 * GST_MSECOND);
  });
}

}  // namespace cudaipc::test::stages_suite
