// SPDX-License-Identifier: LGPL-2.1-or-later
// An error in the producer's pipeline reaches the consumers as a lost producer, never as the end.

#include "check/pipelines.h"

namespace cudaipc::test::failures_suite {

namespace {

std::string camera(const std::string& name, const std::string& filter = "") {
  return cat("videotestsrc is-live=true name=", name,
             " ! video/x-raw,width=64,height=48,framerate=100/1 ! ", filter, " queue ! ",
             sink(cat("name=", name, "-sink async=false address=", address(name))));
}

std::string viewer(const std::string& name, const std::string& properties = "") {
  return src(cat("address=", address(name), ' ', properties)) + "! fakesink name=end";
}

// As a source does when its device goes away.
void unplug(GstElement* element, bool sends_eos = true) {
  GST_ELEMENT_ERROR(element, RESOURCE, READ, ("The camera is gone."), ("unplugged"));
  if (sends_eos)
    gst_element_send_event(element, gst_event_new_eos());
}

void await_frames(Pipeline& consumer, uint64_t count = 5) {
  const uint64_t goal = consumer.stat("end", "rendered") + count;
  EVENTUALLY(consumer.stat("end", "rendered") >= goal);
}

}  // namespace

TEST(an_error_upstream_loses_the_producer_after_the_last_frame) {
  // The queue is short, since a pipeline that has an error before it has prerolled never plays.
  Pipeline producer(cat("videotestsrc ! identity error-after=6 ! queue max-size-buffers=2 ! ",
                        sink("min-clients=1 sync=false")));
  Pipeline consumer(src("lossless=true connection-timeout=1") + "! fakesink name=end");
  producer.play();
  consumer.play();
  CHECK_SAYS(consumer.await_warning(), "Failed after iterations as requested");
  CHECK_SAYS(consumer.await_error(), "Failed after iterations as requested");
  CHECK_EQ(consumer.stat("end", "rendered"), 5);
  CHECK_EQ(consumer.count(GST_MESSAGE_EOS), 0);
  while (producer.count(GST_MESSAGE_ERROR) > 0)
    producer.await_error();
}

TEST(one_cameras_error_leaves_the_others_link_alone_and_a_restart_mends_it) {
  Pipeline producer(camera("a") + camera("b"));
  Pipeline first(viewer("a"));
  Pipeline second(viewer("b"));
  producer.play();
  await_frames(first.play());
  await_frames(second.play());
  unplug(producer.element("a"));
  producer.await_error();
  CHECK_SAYS(first.await_warning(), "a: The camera is gone. (unplugged)");
  await_frames(second, 150);

  gst_element_set_state(producer.element("a"), GST_STATE_NULL);
#if !GST_CHECK_VERSION(1, 24, 0)
  // There, a sink takes no new stream after EOS until it is flushed.
  const Ref<GstPad> branch(gst_pad_get_peer(GST_PAD_CAST(producer.element("a")->srcpads->data)));
  gst_pad_send_event(branch.get(), gst_event_new_flush_start());
  gst_pad_send_event(branch.get(), gst_event_new_flush_stop(FALSE));
#endif
  gst_element_sync_state_with_parent(producer.element("a"));
  await_frames(first);
  producer.set_state(GST_STATE_NULL);
  for (Pipeline* consumer : {&first, &second}) {
    consumer->await(GST_MESSAGE_EOS);
    CHECK_EQ(consumer->count(GST_MESSAGE_WARNING), 0);
  }
}

TEST(a_stop_that_follows_an_error_is_no_clean_end_for_any_of_the_pipelines_links) {
  Pipeline producer(camera("a") + camera("b"));
  Pipeline first(viewer("a"));
  Pipeline second(viewer("b"));
  producer.play();
  await_frames(first.play());
  await_frames(second.play());
  unplug(producer.element("a"), false);
  producer.await_error();
  producer.set_state(GST_STATE_NULL);
  for (Pipeline* consumer : {&first, &second}) {
    CHECK_SAYS(consumer->await_warning(), "The camera is gone.");
    CHECK_EQ(consumer->count(GST_MESSAGE_EOS), 0);
  }
}

TEST(an_error_is_found_through_bins) {
  Pipeline producer(
      cat("( videotestsrc is-live=true name=inner ! queue ) ( queue name=in ! ", sink(), ")"));
  const Ref<GstElement> source_bin(GST_ELEMENT(gst_element_get_parent(producer.element("inner"))));
  const Ref<GstPad> importer(gst_bin_find_unlinked_pad(GST_BIN(source_bin.get()), GST_PAD_SRC));
  CHECK(gst_element_link(GST_PAD_PARENT(importer.get()), producer.element("in")));
  Pipeline consumer(src() + "! fakesink name=end");
  producer.play();
  await_frames(consumer.play(), 2);
  unplug(producer.element("inner"));
  producer.await_error();
  CHECK_SAYS(consumer.await_warning(), "The camera is gone.");
}

}  // namespace cudaipc::test::failures_suite
