// SPDX-License-Identifier: LGPL-2.1-or-later
// Flushes and state changes interrupt every wait.

#include <gst/base/gstbasesink.h>
#include <gst/base/gstbasesrc.h>

#include <barrier>
#include <future>
#include <random>

#include "check/mocks.h"
#include "check/pipelines.h"

namespace cudaipc::test::states_suite {

namespace {

// Pushes one frame more than the window of two, on another thread, and waits until it blocks.
std::future<GstFlowReturn> block_on_a_full_window(Link& link) {
  link.sender.push_stamps(0, 2);
  auto pushed =
      std::async(std::launch::async, [&] { return link.sender.push(link.sender.stamped(2)); });
  CHECK(pushed.wait_for(100ms) == std::future_status::timeout);
  return pushed;
}

constexpr const char* small_window = "lossless=true window=2 io-mode=import";

void flush(Pipeline& consumer) {
  CHECK(gst_element_send_event(consumer.element("src"), gst_event_new_flush_start()));
  CHECK(gst_element_send_event(consumer.element("src"), gst_event_new_flush_stop(FALSE)));
}

}  // namespace

TEST(a_flush_interrupts_the_wait_for_a_lossless_consumer) {
  Link link(small_window, "stall-timeout=0");
  auto pushed = block_on_a_full_window(link);
  CHECK(time_of([&] { link.sender.send(gst_event_new_flush_start()); }) < 1s);
  CHECK_EQ(pushed.get(), GST_FLOW_FLUSHING);
}

TEST(null_interrupts_the_wait_for_a_lossless_consumer) {
  Link link(small_window, "stall-timeout=0");
  auto pushed = block_on_a_full_window(link);
  CHECK(time_of([&] { link.sender.set_state(GST_STATE_NULL); }) < 1s);
  CHECK_EQ(pushed.get(), GST_FLOW_FLUSHING);
}

TEST(a_pause_interrupts_the_wait_for_a_lossless_consumer_and_loses_nothing) {
  Link link(small_window, "stall-timeout=0");
  auto pushed = block_on_a_full_window(link);
  CHECK(time_of([&] { link.sender.set_state(GST_STATE_PAUSED); }) < 1s);
  link.receiver.expect_stamps(0, 2);
  link.sender.play();
  CHECK_EQ(pushed.get(), GST_FLOW_OK);
  link.receiver.expect_stamps(2, 1);
}

TEST(the_wait_for_min_clients_survives_a_pause_and_ends_with_a_flush_or_null) {
  for (const bool flushes : {true, false}) {
    Sender sender("min-clients=1");
    sender.set_caps(stamp_caps());
    auto pushed = std::async(std::launch::async, [&] { return sender.push(sender.stamped(0)); });
    CHECK(pushed.wait_for(100ms) == std::future_status::timeout);
    CHECK(time_of([&] {
            sender.set_state(GST_STATE_PAUSED);
            sender.play();
            if (flushes)
              sender.send(gst_event_new_flush_start());
            else
              sender.set_state(GST_STATE_NULL);
          }) < 1s);
    CHECK_EQ(pushed.get(), GST_FLOW_FLUSHING);
  }
}

TEST(a_seek_during_the_wait_for_min_clients_leaves_the_sink_able_to_preroll_or_to_stop) {
  for (const bool is_joined : {true, false}) {
    Pipeline producer(cat("videotestsrc ! ", sink("min-clients=1 sync=false")));
    GstPad* pad = GST_BASE_SINK_PAD(producer.element("sink"));
    producer.set_state(GST_STATE_PAUSED);
    for (int i = 0; i < 3; ++i) {
      EVENTUALLY(gst_pad_has_current_caps(pad));
      CHECK_EQ(gst_element_get_state(producer.element("sink"), nullptr, nullptr, 50 * GST_MSECOND),
               GST_STATE_CHANGE_ASYNC);
      CHECK(gst_pad_push_event(
          pad, gst_event_new_seek(1, GST_FORMAT_TIME, GST_SEEK_FLAG_FLUSH, GST_SEEK_TYPE_SET,
                                  GST_SECOND, GST_SEEK_TYPE_NONE, 0)));
    }
    if (is_joined) {
      Receiver receiver("lossless=true timestamp-mode=original");
      producer.await(GST_MESSAGE_ASYNC_DONE);
      producer.play();
      CHECK_EQ(GST_BUFFER_PTS(receiver.pull().get()), GST_SECOND);
    }
    CHECK(time_of([&] { producer.set_state(GST_STATE_NULL); }) < 1s);
  }
}

TEST(the_sources_waits_end_with_a_flush_a_pause_or_null) {
  for (const char* mode : {"live", "original"}) {
    for (const bool has_producer : {false, true}) {
      set_case(cat(mode, has_producer ? ", waiting for a frame" : ", waiting for a producer"));
      const auto sender = has_producer ? std::make_unique<Sender>() : nullptr;
      Receiver receiver(cat("connection-timeout=0 timestamp-mode=", mode));
      if (sender)
        sender->await_clients();
      CHECK(time_of([&] {
              flush(receiver);
              receiver.set_state(GST_STATE_PAUSED);
              receiver.play();
              receiver.stop();
            }) < 1s);
    }
  }
}

TEST(a_flush_right_after_playing_always_ends_the_sources_wait) {
  for (int i = 0; i < 2000; ++i) {
    Pipeline consumer(src("connection-timeout=0") + "! fakesink async=false");
    consumer.set_state(GST_STATE_PAUSED);
    // Not a wait for anything: it varies where the source's thread is.
    std::this_thread::sleep_for(std::chrono::microseconds(i % 200));
    consumer.play();
    CHECK(time_of([&] { flush(consumer); }) < 10s);
  }
}

TEST(frames_go_on_after_any_number_of_quick_pauses) {
  Link link;
  for (uint32_t stamp = 0; stamp < 300; ++stamp) {
    link.receiver.set_state(GST_STATE_PAUSED);
    link.receiver.play();
    link.sender.push_stamps(stamp, 1);
    link.receiver.expect_stamps(stamp, 1);
  }
}

TEST(frames_go_on_after_the_source_is_flushed) {
  Link link;
  link.sender.push_stamps(0, 1);
  link.receiver.expect_stamps(0, 1);
  flush(link.receiver);
  link.sender.push_stamps(1, 1);
  link.receiver.pull_event(GST_EVENT_FLUSH_STOP);
  link.receiver.pull_event(GST_EVENT_SEGMENT);
  link.receiver.expect_stamps(1, 1);
}

TEST(frames_go_on_after_a_flush_from_the_sources_own_thread) {
  for (const bool is_sent_to_the_pad : {false, true}) {
    Sender sender;
    Pipeline consumer(src("lossless=true") + "! fakesink async=false");
    std::function<void()> flush_source = [&] {
      GstElement* source = consumer.element("src");
      for (GstEvent* event : {gst_event_new_flush_start(), gst_event_new_flush_stop(FALSE)})
        is_sent_to_the_pad ? gst_pad_send_event(GST_BASE_SRC_PAD(source), event)
                           : gst_element_send_event(source, event);
    };
    gst_pad_add_probe(
        GST_BASE_SRC_PAD(consumer.element("src")), GST_PAD_PROBE_TYPE_BUFFER,
        [](GstPad*, GstPadProbeInfo*, gpointer call) {
          (*static_cast<std::function<void()>*>(call))();
          return GST_PAD_PROBE_DROP;
        },
        &flush_source, nullptr);
    consumer.play();
    sender.await_clients();
    sender.set_caps(stamp_caps());
    sender.push_stamps(0, 5);
    EVENTUALLY(consumer.stat("src", "frames") == 5);
    consumer.set_state(GST_STATE_NULL);
  }
}

TEST(a_flush_while_the_source_negotiates_loses_nothing_that_it_has_received) {
  for (const bool flush_is_slow : {false, true}) {
    set_case(flush_is_slow ? "the source's thread runs ahead of the flush" : "either may be first");
    std::atomic<GstPad*> awaited = nullptr;
    std::atomic<int> queries = 0;
    const auto wait_for_a_flush = [&](GstQuery*) {
      ++queries;
      if (GstPad* pad = awaited.exchange(nullptr))
        EVENTUALLY(GST_PAD_IS_FLUSHING(pad));
    };
    Link link("lossless=true", "", {.allocation = wait_for_a_flush});
    link.sender.push_stamps(0, 1);
    link.receiver.expect_stamps(0, 1);

    GstPad* pad = GST_BASE_SRC_PAD(link.receiver.element("src"));
    const auto wait_for_the_task = [](GstPad* own, GstPadProbeInfo*, gpointer) {
      EVENTUALLY(gst_pad_get_task_state(own) == GST_TASK_PAUSED);
      return GST_PAD_PROBE_REMOVE;
    };
    awaited = pad;
    link.sender.set_caps(stamp_caps(32, 32));
    link.sender.push_stamps(1, 2);
    EVENTUALLY(awaited.load() == nullptr);
    if (flush_is_slow)
      gst_pad_add_probe(pad, GST_PAD_PROBE_TYPE_EVENT_FLUSH, wait_for_the_task, nullptr, nullptr);
    queries = 0;
    flush(link.receiver);
    link.receiver.expect_stamps(1, 2);
    // A flushing downstream gives no answer worth keeping.
    CHECK(queries > 0);
  }
}

TEST(a_flush_keeps_the_frame_that_waits_in_a_paused_source) {
  Link link;
  link.sender.push_stamps(0, 1);
  link.receiver.expect_stamps(0, 1);
  link.receiver.set_state(GST_STATE_PAUSED);
  link.sender.push_stamps(1, 2);
  EVENTUALLY(link.receiver.stat("src", "held") == 2);
  flush(link.receiver);
  link.receiver.play();
  link.receiver.expect_stamps(1, 2);
}

TEST(after_a_flush_the_segment_comes_before_any_other_event) {
  Link link;
  link.sender.push_stamps(0, 1);
  link.receiver.expect_stamps(0, 1);
  flush(link.receiver);
  link.sender.send(gst_event_new_gap(GST_SECOND, GST_SECOND));
  link.receiver.pull_event(GST_EVENT_FLUSH_STOP);
  link.receiver.pull_event(GST_EVENT_SEGMENT);
  link.receiver.pull_event(GST_EVENT_GAP);
}

TEST(a_stopped_sink_answers_an_allocation_query_without_a_pool) {
  Sender sender;
  sender.set_state(GST_STATE_READY);
  const Ref<GstQuery> query(
      gst_query_new_allocation(adopt(gst_caps_from_string(stamp_caps().c_str())).get(), TRUE));
  gst_pad_peer_query(sender.pad(), query.get());
  CHECK_EQ(gst_query_get_n_allocation_pools(query.get()), 0);
}

TEST(a_stop_waits_for_a_message_that_is_still_in_the_applications_handler) {
  for (const bool stops_the_sink : {false, true}) {
    set_case(stops_the_sink ? "the sink's warning" : "the source's element message");
    struct {
      std::atomic<bool> has_begun = false;
      std::promise<void> may_end;
    } handler;
    Sender sender("allow-lossless=false");
    Pipeline consumer(src(cat("lossless=", stops_the_sink)) + "! fakesink async=false");
    Pipeline& stopped = stops_the_sink ? sender : consumer;
    stopped.handle_messages_with([&](GstMessage* message) {
      if (GST_MESSAGE_TYPE(message) ==
              (stops_the_sink ? GST_MESSAGE_WARNING : GST_MESSAGE_ELEMENT) &&
          !handler.has_begun.exchange(true))
        handler.may_end.get_future().wait();
    });
    consumer.play();
    EVENTUALLY(handler.has_begun.load());
    if (stops_the_sink)
      CHECK_SAYS(consumer.await_error(), "allow-lossless");

    auto stop = std::async(std::launch::async, [&] { stopped.set_state(GST_STATE_NULL); });
    CHECK(stop.wait_for(300ms) == std::future_status::timeout);
    handler.may_end.set_value();
  }
}

TEST(an_application_can_end_a_waiting_source_with_eos) {
  Pipeline consumer(src("connection-timeout=0") + "! fakesink");
  consumer.play();
  gst_element_send_event(consumer.get(), gst_event_new_eos());
  consumer.await(GST_MESSAGE_EOS);
}

TEST(eight_threads_cycle_null_to_playing_a_thousand_times) {
  std::barrier all_playing(8);
  const auto cycle = [&](unsigned index) {
    const std::string where = cat("address=", address(cat("link", index / 2)));
    const bool produces = index % 2 == 0;
    // No capsfilter: GStreamer's filters turn an event that meets their stop into a stream error.
    Pipeline pipeline(
        produces
            ? "stampsrc ! " + sink(where + " sync=false")
            : src(cat(where, " forward-eos=false connection-timeout=0 lossless=", index % 4 == 1)) +
                  "! stampsink name=check hold=2");
    std::mt19937 random(index);
    for (int i = 0; i < 125; ++i) {
      pipeline.play();
      // Not a wait for anything: it varies the moment at which the stop lands.
      std::this_thread::sleep_for(std::chrono::microseconds(random() % 20000));
      // Now and then, every link must show that it still works.
      if (i % 25 == 24) {
        all_playing.arrive_and_wait();
        const uint64_t before = produces ? 0 : pipeline.stat("check", "frames");
        EVENTUALLY(produces || pipeline.stat("check", "frames") > before);
        all_playing.arrive_and_wait();
      }
      pipeline.set_state(GST_STATE_NULL);
    }
  };
  std::vector<std::jthread> threads;
  for (unsigned index = 0; index < 8; ++index)
    threads.emplace_back(cycle, index);
}

TEST(an_event_that_waits_for_a_frozen_lossless_consumer_holds_up_no_state_change) {
  Sender sender("stall-timeout=0");
  sender.set_caps("application/x-test");
  sender.set_state(GST_STATE_PAUSED);
  MockConsumer frozen;
  frozen.join({.lossless = true});
  auto flood = std::async(std::launch::async, [&] {
    while (sender.send(
        gst_event_new_custom(GST_EVENT_CUSTOM_DOWNSTREAM, gst_structure_new_empty("note")))) {
    }
  });
  CHECK(flood.wait_for(1s) == std::future_status::timeout);
  // The sink may be paused again before its thread has woken up to play.
  for (int i = 0; i < 500; ++i) {
    for (const GstState state : {GST_STATE_PLAYING, GST_STATE_PAUSED})
      CHECK(time_of([&] { sender.set_state(state); }) < 1s);
  }
  for (const GstState state : {GST_STATE_PLAYING, GST_STATE_NULL})
    CHECK(time_of([&] { sender.set_state(state); }) < 1s);
}

}  // namespace cudaipc::test::states_suite
