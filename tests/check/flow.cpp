// SPDX-License-Identifier: LGPL-2.1-or-later
// Who waits for whom, and who loses what.

#include <atomic>

#include "check/pipelines.h"

namespace cudaipc::test::flow_suite {

namespace {

Ref<GstStructure> first_client(Pipeline& producer) {
  const Ref<GstStructure> stats = producer.stats("sink");
  const GValue* clients = gst_structure_get_value(stats.get(), "clients");
  return adopt(gst_structure_copy(gst_value_get_structure(gst_value_array_get_value(clients, 0))));
}

GstState state_of(Pipeline& pipeline) {
  GstState state = GST_STATE_NULL;
  gst_element_get_state(pipeline.get(), &state, nullptr, 0);
  return state;
}

}  // namespace

TEST(a_lossy_consumer_that_falls_behind_loses_the_oldest_frames) {
  Link link("buffer-size=3");
  link.sender.push_stamps(0, 1);
  EVENTUALLY(link.receiver.has_buffer());
  for (uint32_t stamp = 1; stamp <= 20; ++stamp) {
    link.sender.push_stamps(stamp, 1);
    EVENTUALLY(link.sender.stat("sink", "held") <= 4);
  }
  link.receiver.expect_stamps(0, 1);
  const Ref<GstBuffer> next = link.receiver.pull();
  CHECK_EQ(read_stamp(next.get()), 18U);
  CHECK(GST_BUFFER_IS_DISCONT(next.get()));
  CHECK(!GST_BUFFER_IS_DISCONT(link.receiver.pull().get()));
  CHECK_EQ(link.receiver.stat("src", "skipped"), 17);
  CHECK_EQ(link.sender.stat("sink", "skipped"), 17);
}

TEST(buffer_size_is_kept_below_the_window) {
  Link link("buffer-size=100 window=4");
  for (uint32_t stamp = 0; stamp < 20; ++stamp) {
    link.sender.push_stamps(stamp, 1);
    EVENTUALLY(link.receiver.has_buffer() && link.sender.stat("sink", "held") <= 3);
  }
  link.receiver.expect_stamps(0, 1);
  link.receiver.expect_stamps(18, 2);
}

TEST(a_slow_lossless_consumer_loses_nothing) {
  Pipeline producer(cat("stampsrc num-buffers=150 ! ", stamp_caps(), " ! ",
                        sink("min-clients=1 sync=false stall-timeout=1")));
  Pipeline consumer(src("lossless=true") + "! stampsink name=check delay=10000");
  producer.play();
  consumer.play().await(GST_MESSAGE_EOS);
  CHECK_EQ(consumer.stat("check", "frames"), 150);
  CHECK_EQ(producer.stat("sink", "skipped"), 0);
}

TEST(a_stalled_lossless_consumer_is_skipped_with_warnings_and_recovers) {
  Link link("lossless=true window=2 io-mode=import client-name=slowpoke", "stall-timeout=0.3");
  const Duration took = time_of([&] { link.sender.push_stamps(0, 10); });
  CHECK(took >= 300ms && took < 2400ms);
  CHECK_SAYS(link.sender.await_warning(), "'slowpoke' has blocked the producer for 0.3 s");
  CHECK_SAYS(link.receiver.await_warning(), "blocked the producer for 0.3 s");
  CHECK_EQ(link.sender.stat("sink", "skipped"), 8);

  link.receiver.expect_stamps(0, 2);
  EVENTUALLY(link.sender.stat("sink", "held") == 0);
  std::jthread producer([&] { link.sender.push_stamps(10, 30); });
  CHECK(GST_BUFFER_IS_DISCONT(link.receiver.pull().get()));
  link.receiver.expect_stamps(11, 29);
  CHECK_EQ(link.receiver.stat("src", "skipped"), 8);
}

TEST(a_paused_lossless_consumer_counts_as_stalled) {
  Link link("lossless=true", "stall-timeout=0.2");
  link.receiver.set_state(GST_STATE_PAUSED);
  link.sender.push_stamps(0, 20);
  CHECK_SAYS(link.sender.await_warning(), "is skipped");
  CHECK_SAYS(link.receiver.await_warning(), "loses frames");
  link.receiver.play();
  link.receiver.expect_stamps(0, 8);
}

TEST(a_paused_lossy_consumer_takes_and_holds_nothing) {
  Link link("");
  link.receiver.set_state(GST_STATE_PAUSED);
  link.sender.push_stamps(0, 20);
  EVENTUALLY(link.sender.stat("sink", "held") == 0 && link.sender.stat("sink", "skipped") == 20);
  link.receiver.play();
  uint32_t stamp = 20;
  EVENTUALLY(link.sender.push_stamps(stamp++, 1), link.receiver.has_buffer());
  CHECK(read_stamp(link.receiver.pull().get()) >= 20U);
}

TEST(a_consumer_with_a_max_rate_skips_nothing_before_it_first_plays) {
  for (const char* keeping : {"keep-last=false", "keep-last=true"}) {
    set_case(keeping);
    Sender sender(keeping);
    sender.set_caps(stamp_caps());
    Receiver receiver("max-rate=0.01");
    sender.await_clients();
    receiver.set_state(GST_STATE_NULL);
    EVENTUALLY(sender.clients("sink") == 0);
    receiver.set_state(GST_STATE_PAUSED);
    EVENTUALLY(sender.clients("sink") == 1);
    sender.push_stamps(0, 5);
    receiver.play();
    uint32_t stamp = 5;
    EVENTUALLY(sender.push_stamps(stamp++, 1), receiver.has_buffer());
    CHECK(read_stamp(receiver.pull().get()) >= 4U);
    CHECK_EQ(receiver.stat("src", "skipped") + sender.stat("sink", "skipped"), 0);
  }
}

TEST(a_lossless_consumer_that_has_finished_is_not_waited_for) {
  Sender sender("min-clients=1 stall-timeout=0");
  sender.set_caps(stamp_caps());
  Pipeline consumer(src("lossless=true num-buffers=3") + "! stampsink");
  consumer.play();
  sender.push_stamps(0, 100);
  consumer.await(GST_MESSAGE_EOS);
  CHECK_EQ(sender.clients(), 0);
}

TEST(preroll_completes_only_with_min_clients_and_nothing_is_lost) {
  Pipeline producer(cat("stampsrc num-buffers=5 ! ", stamp_caps(), " ! ", sink("min-clients=2")));
  producer.play();
  Receiver first;
  EVENTUALLY(producer.clients() == 1);
  CHECK_EQ(gst_element_get_state(producer.get(), nullptr, nullptr, 200 * GST_MSECOND),
           GST_STATE_CHANGE_ASYNC);
  Receiver second("buffer-size=5");
  second.expect_stamps(0, 5);
  first.expect_stamps(0, 5);
  producer.await(GST_MESSAGE_EOS);
}

TEST(a_handler_may_wait_for_the_preroll_that_its_client_completes) {
  Pipeline producer(cat("stampsrc ! ", stamp_caps(), " ! ", sink("min-clients=1")));
  static std::atomic<GstStateChangeReturn> seen = GST_STATE_CHANGE_ASYNC;
  const auto wait = +[](GstElement* pipeline) {
    seen = gst_element_get_state(pipeline, nullptr, nullptr, 30 * GST_SECOND);
  };
  g_signal_connect_swapped(producer.element("sink"), "client-connected", G_CALLBACK(wait),
                           producer.get());
  producer.set_state(GST_STATE_PAUSED);
  EVENTUALLY(producer.stat("sink", "pool-bytes") > 0);
  const Receiver receiver;
  EVENTUALLY(seen == GST_STATE_CHANGE_SUCCESS);
}

TEST(a_live_upstreams_frames_are_dropped_until_min_clients) {
  Pipeline producer(cat("stampsrc fps=200 ! ", stamp_caps(), " ! ", sink("min-clients=1")));
  producer.play();
  EVENTUALLY(producer.stat("sink", "skipped") >= 10);
  Receiver receiver;
  CHECK(read_stamp(receiver.pull().get()) >= 10U);
}

TEST(the_sink_signals_and_lists_its_clients) {
  Sender sender;
  std::atomic<int> connected = 0;
  std::atomic<int> disconnected = 0;
  std::atomic<int> notified = 0;
  const auto count = +[](std::atomic<int>* counter) { ++*counter; };
  g_signal_connect_swapped(sender.element("sink"), "client-connected", G_CALLBACK(count),
                           &connected);
  g_signal_connect_swapped(sender.element("sink"), "client-disconnected", G_CALLBACK(count),
                           &disconnected);
  g_signal_connect_swapped(sender.element("sink"), "notify::num-clients", G_CALLBACK(count),
                           &notified);
  {
    const Receiver receiver("client-name=\"a\\\\\\\"b %s\x1b\"");
    EVENTUALLY(connected == 1 && notified == 1);
    CHECK_SAYS(gst_structure_get_string(first_client(sender).get(), "name"), R"(b %s\x1b)");
  }
  EVENTUALLY(disconnected == 1 && notified == 2);
  const Receiver unnamed("");
  EVENTUALLY(notified == 3);
  CHECK_SAYS(gst_structure_get_string(first_client(sender).get(), "name"), "/src");
  CHECK(gst_structure_has_field(sender.stats("sink").get(), "rendered"));
  sender.set_state(GST_STATE_NULL);
  EVENTUALLY(disconnected == 2 && notified == 4);
}

TEST(a_clean_stop_ends_consumers_as_eos_does) {
  for (const std::string reason : {"eos", "stopped"}) {
    Link link;
    link.sender.push_stamps(0, 3);
    if (reason == "eos")
      link.sender.send(gst_event_new_eos());
    link.sender.set_state(GST_STATE_NULL);
    link.receiver.expect_stamps(0, 3);
    link.receiver.pull_event(GST_EVENT_EOS);
    link.receiver.await_element_message("cudaipc-connected");
    CHECK_EQ(gst_structure_get_string(
                 link.receiver.await_element_message("cudaipc-disconnected").get(), "reason"),
             reason);
    CHECK_EQ(link.receiver.count(GST_MESSAGE_WARNING), 0);
  }
}

TEST(a_consumer_that_joins_after_the_end_gets_eos) {
  Sender sender;
  sender.set_caps(stamp_caps());
  sender.send(gst_event_new_eos());
  Receiver().pull_event(GST_EVENT_EOS);
}

TEST(a_sink_without_frames_accepts_consumers_and_stalls_no_other) {
  Pipeline producer(cat("stampsrc fps=100 ! ", stamp_caps(), " ! tee name=t ! queue ! ",
                        sink("async=false"), "t. ! queue ! valve drop=true ! ",
                        sink("name=idle async=false address=" + address("idle"))));
  producer.play();
  const Receiver waiting("address=" + address("idle"));
  Receiver receiver;
  EVENTUALLY(producer.clients("idle") == 1 && state_of(producer) == GST_STATE_PLAYING);
  receiver.expect_stamps(read_stamp(receiver.pull().get()).value() + 1, 10);
}

TEST(sinks_come_and_go_while_playing) {
  Pipeline producer(cat("stampsrc fps=200 ! ", stamp_caps(),
                        " ! tee name=t allow-not-linked=true ! queue ! ", sink()));
  Pipeline steady(src("lossless=true") + "! stampsink name=check");
  producer.play();
  steady.play();
  // A tee that gains or loses a pad in mid-push can send a frame without its segment.
  const auto between_frames = [&](const std::function<void()>& change) {
    const Ref<GstPad> inlet(gst_element_get_static_pad(producer.element("t"), "sink"));
    GST_PAD_STREAM_LOCK(inlet.get());
    change();
    GST_PAD_STREAM_UNLOCK(inlet.get());
  };
  for (int round = 0; round < 10; ++round) {
    const Ref<GstElement> branch(GST_ELEMENT(gst_object_ref_sink(gst_parse_bin_from_description(
        ("queue ! " + sink("name=extra async=false address=" + address("extra"))).c_str(), TRUE,
        nullptr))));
    gst_bin_add(GST_BIN(producer.get()), branch.get());
    gst_element_sync_state_with_parent(branch.get());
    Ref<GstPad> importer;
    between_frames([&] {
      importer.reset(gst_element_request_pad_simple(producer.element("t"), "src_%u"));
      CHECK_EQ(gst_pad_link(importer.get(),
                            adopt(gst_element_get_static_pad(branch.get(), "sink")).get()),
               GST_PAD_LINK_OK);
    });

    Pipeline visitor(src("address=" + address("extra")) + "! stampsink name=check");
    visitor.play();
    EVENTUALLY(visitor.stat("check", "frames") >= 3);
    between_frames([&] { gst_element_release_request_pad(producer.element("t"), importer.get()); });
    gst_element_set_state(branch.get(), GST_STATE_NULL);
    gst_bin_remove(GST_BIN(producer.get()), branch.get());
    visitor.await(GST_MESSAGE_EOS);
  }
  CHECK(steady.stat("check", "frames") > 0);
  CHECK_EQ(steady.stat("check", "gaps"), 0);
}

}  // namespace cudaipc::test::flow_suite
