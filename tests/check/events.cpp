// SPDX-License-Identifier: LGPL-2.1-or-later
// Events travel with the frames, and back.

#include <future>

#include "check/mocks.h"
#include "check/pipelines.h"
#include "check/recording.h"
#include "translate/events.h"
#include "wire/values.h"

namespace cudaipc::test::events_suite {

namespace {

constexpr const char* original = "lossless=true timestamp-mode=original";

GstEvent* custom(GstEventType type, const char* fields) {
  return gst_event_new_custom(type, gst_structure_from_string(fields, nullptr));
}

std::string fields_of(const Ref<GstEvent>& event) {
  return take_string(gst_structure_to_string(gst_event_get_structure(event.get())));
}

GstEvent* title(const char* text, GstTagScope scope = GST_TAG_SCOPE_STREAM) {
  GstTagList* tags = gst_tag_list_new(GST_TAG_TITLE, text, nullptr);
  gst_tag_list_set_scope(tags, scope);
  return gst_event_new_tag(tags);
}

std::string title_of(const Ref<GstEvent>& event) {
  GstTagList* tags = nullptr;
  char* text = nullptr;
  gst_event_parse_tag(event.get(), &tags);
  gst_tag_list_get_string(tags, GST_TAG_TITLE, &text);
  return take_string(text) +
         (gst_tag_list_get_scope(tags) == GST_TAG_SCOPE_GLOBAL ? " (global)" : "");
}

Ref<GstTagList> tags_of(const Ref<GstEvent>& event) {
  GstTagList* tags = nullptr;
  gst_event_parse_tag(event.get(), &tags);
  return adopt(gst_tag_list_ref(tags));
}

GstEvent* cover(const Ref<GstBuffer>& picture) {
  const Ref<GstSample> sample(
      gst_sample_new(picture.get(), adopt(gst_caps_from_string("image/png")).get(), nullptr,
                     gst_structure_from_string("info,side=1", nullptr)));
  return gst_event_new_tag(
      gst_tag_list_new(GST_TAG_TITLE, "album", GST_TAG_IMAGE, sample.get(), nullptr));
}

}  // namespace

TEST(tags_gaps_and_custom_events_arrive_in_order_with_the_frames) {
  Link link(original);
  link.sender.send(custom(GST_EVENT_CUSTOM_DOWNSTREAM, "first"));
  link.sender.push_stamps(0, 1);
  link.sender.send(title("caf\xc3\xa9, \"live\"; %s"));
  link.sender.push_stamps(1, 1);
  link.sender.send(gst_event_new_gap(2 * GST_MSECOND, 3 * GST_MSECOND));
  link.sender.send(custom(GST_EVENT_CUSTOM_DOWNSTREAM, "note,n=1"));
  link.sender.push_stamps(5, 1);
  link.sender.send(custom(GST_EVENT_CUSTOM_DOWNSTREAM_OOB, "urgent"));

  link.receiver.pull_event(GST_EVENT_CAPS);
  link.receiver.pull_event(GST_EVENT_SEGMENT);
  CHECK_EQ(fields_of(link.receiver.pull_event(GST_EVENT_CUSTOM_DOWNSTREAM)), "first;");
  link.receiver.expect_stamps(0, 1);
  CHECK_EQ(title_of(link.receiver.pull_event(GST_EVENT_TAG)), "caf\xc3\xa9, \"live\"; %s");
  link.receiver.expect_stamps(1, 1);
  std::array<GstClockTime, 2> gap{};
  gst_event_parse_gap(link.receiver.pull_event(GST_EVENT_GAP).get(), &gap.at(0), &gap.at(1));
  CHECK(gap == std::array<GstClockTime, 2>{2 * GST_MSECOND, 3 * GST_MSECOND});
  CHECK_EQ(fields_of(link.receiver.pull_event(GST_EVENT_CUSTOM_DOWNSTREAM)), "note, n=(int)1;");
  link.receiver.expect_stamps(5, 1);
  CHECK_EQ(fields_of(link.receiver.pull_event(GST_EVENT_CUSTOM_DOWNSTREAM_OOB)), "urgent;");
}

TEST(a_lossless_consumer_loses_none_of_a_flood_of_events) {
  Link link(original, "stall-timeout=0");
  link.sender.push_stamps(0, 1);
  std::atomic<int> sent = 0;
  const std::jthread producer([&] {
    for (; sent < 5000; ++sent)
      link.sender.send(custom(GST_EVENT_CUSTOM_DOWNSTREAM, cat("note,n=", sent.load()).c_str()));
  });
  EVENTUALLY(sent > 2048);
  link.receiver.expect_stamps(0, 1);
  for (int i = 0; i < 5000; ++i)
    CHECK_EQ(fields_of(link.receiver.pull_event(GST_EVENT_CUSTOM_DOWNSTREAM)),
             cat("note, n=(int)", i, ';'));
}

TEST(a_late_joiner_gets_the_current_caps_segment_and_tags) {
  Sender sender;
  sender.set_caps(stamp_caps(32, 32));
  sender.send(title("old"));
  sender.send(title("film", GST_TAG_SCOPE_GLOBAL));
  sender.push_stamps(0, 1);
  sender.set_caps(stamp_caps());
  GstSegment segment;
  gst_segment_init(&segment, GST_FORMAT_TIME);
  segment.start = segment.time = 40 * GST_MSECOND;
  sender.send(gst_event_new_segment(&segment));
  sender.send(title("new"));
  sender.send(custom(GST_EVENT_CUSTOM_DOWNSTREAM_STICKY, "camera,id=3"));

  Receiver receiver(original);
  sender.await_clients();
  sender.push_stamps(100, 1);
  CHECK_EQ(title_of(receiver.pull_event(GST_EVENT_TAG)), "new");
  CHECK_EQ(title_of(receiver.pull_event(GST_EVENT_TAG)), "film (global)");
  CHECK_EQ(fields_of(receiver.pull_event(GST_EVENT_CUSTOM_DOWNSTREAM_STICKY)),
           "camera, id=(int)3;");
  const Ref<GstBuffer> first = receiver.pull();
  CHECK(
      gst_caps_is_equal(receiver.caps(), adopt(gst_caps_from_string(stamp_caps().c_str())).get()));
  CHECK_EQ(receiver.segment().start, segment.start);
  CHECK_EQ(GST_BUFFER_PTS(first.get()), 100 * GST_MSECOND);
  CHECK_EQ(gst_segment_to_running_time(&receiver.segment(), GST_FORMAT_TIME,
                                       GST_BUFFER_PTS(first.get())),
           0);
}

TEST(key_unit_requests_and_custom_events_reach_the_producers_pipeline) {
  Link link(original);
  link.sender.push_stamps(500, 1);
  link.receiver.pull();
  CHECK(gst_pad_push_event(link.receiver.pad(),
                           gst_video_event_new_upstream_force_key_unit(GST_SECOND, TRUE, 3)));
  CHECK(
      gst_pad_push_event(link.receiver.pad(), custom(GST_EVENT_CUSTOM_UPSTREAM, "pan,degrees=15")));

  GstClockTime when = 0;
  gboolean all_headers = FALSE;
  guint count = 0;
  CHECK(gst_video_event_parse_upstream_force_key_unit(link.sender.await_upstream_event().get(),
                                                      &when, &all_headers, &count));
  CHECK(all_headers && count == 3);
  // The consumer's running time began half a second into the producer's.
  CHECK_EQ(when, 1500 * GST_MSECOND);
  CHECK_EQ(fields_of(link.sender.await_upstream_event()), "pan, degrees=(int)15;");
}

TEST(the_stop_of_a_byte_segment_is_not_the_end_of_the_stream) {
  Sender sender;
  Receiver receiver(original);
  sender.await_clients();
  sender.set_caps("application/x-test");
  GstSegment segment;
  gst_segment_init(&segment, GST_FORMAT_BYTES);
  segment.stop = 8;
  for (int pass = 0; pass < 3; ++pass) {
    sender.send(gst_event_new_segment(&segment));
    CHECK_EQ(sender.push(buffer_of("12345678")), GST_FLOW_OK);
    CHECK_EQ(gst_buffer_get_size(receiver.pull().get()), 8);
    CHECK_EQ(receiver.segment().stop, 8);
  }
}

TEST(a_byte_segment_that_is_the_same_as_the_last_still_arrives) {
  Link link(original);
  link.sender.set_caps("application/x-test");
  GstSegment segment;
  gst_segment_init(&segment, GST_FORMAT_BYTES);
  for (int pass = 0; pass < 3; ++pass) {
    link.sender.send(gst_event_new_segment(&segment));
    link.sender.push(buffer_of("header"));
    link.receiver.pull_event(GST_EVENT_SEGMENT);
    link.receiver.pull();
  }
}

TEST(a_byte_segment_that_is_sent_again_with_the_stream_state_is_no_seek) {
  const SocketFile listener(Address(address()), 0600);
  Receiver receiver(original);
  MockProducer peer(listener);
  gst::SegmentEvent event{.serial = 1};
  gst_segment_init(&event.segment, GST_FORMAT_BYTES);
  peer.greet(wire::Welcome{});
  peer.send(wire::Stream{});
  static std::atomic<int> segments{0};
  const auto count = [](GstPad*, GstPadProbeInfo* info, gpointer) {
    segments += GST_EVENT_TYPE(info->data) == GST_EVENT_SEGMENT ? 1 : 0;
    return GST_PAD_PROBE_OK;
  };
  gst_pad_add_probe(receiver.pad(), GST_PAD_PROBE_TYPE_EVENT_DOWNSTREAM, count, nullptr, nullptr);
  for (const wire::Sequence sequence : {1, 2}) {
    peer.send(event_of(event));
    peer.send(wire::Frame{.sequence = sequence});
    receiver.pull();
  }
  CHECK_EQ(segments.load(), 1);
}

TEST(a_stream_start_crosses_once_with_its_id_group_and_flags) {
  Sender sender;
  GstEvent* start = gst_event_new_stream_start("film/subtitles");
  gst_event_set_group_id(start, 77);
  gst_event_set_stream_flags(start, GST_STREAM_FLAG_SPARSE);
  sender.send(start);
  sender.set_caps("text/x-raw");
  Receiver receiver;
  const Ref<GstEvent> got = receiver.pull_event(GST_EVENT_STREAM_START);
  const char* id = nullptr;
  guint group = 0;
  GstStreamFlags flags{};
  gst_event_parse_stream_start(got.get(), &id);
  gst_event_parse_group_id(got.get(), &group);
  gst_event_parse_stream_flags(got.get(), &flags);
  CHECK_EQ(cat(id, ' ', group, ' ', flags), cat("film/subtitles 77 ", GST_STREAM_FLAG_SPARSE));
}

TEST(streams_behind_concat_have_the_events_that_they_have_without_a_link) {
  need_elements({"taginject"});
  const std::string part = "audiotestsrc num-buffers=3 timestamp-offset=5000000 ! ";
  Pipeline producer(cat("concat name=c ! ", sink("min-clients=1 sync=false"), part,
                        "taginject tags=title=first ! c. ", part, "c. ", part, "c."));
  Pipeline consumer(src(original) + "! fakesink name=end");
  Recording sent(producer.element("sink"));
  Recording got(consumer.element("end"));
  producer.play();
  consumer.play().await(GST_MESSAGE_EOS);
  producer.set_state(GST_STATE_NULL);
  const std::vector<std::string> events = got.events();
  CHECK_EQ(events.size(), sent.events().size());
  for (size_t i = 0; i < events.size(); ++i)
    CHECK_EQ(events[i], sent.events()[i]);
  const Ref<GstPad> pad(gst_element_get_static_pad(consumer.element("end"), "sink"));
  CHECK_EQ(title_of(adopt(gst_pad_get_sticky_event(pad.get(), GST_EVENT_TAG, 0))), "");
  consumer.set_state(GST_STATE_NULL);
}

TEST(a_table_of_contents_and_protection_cross) {
  GstToc* toc = gst_toc_new(GST_TOC_SCOPE_GLOBAL);
  gst_toc_set_tags(toc, gst_tag_list_new(GST_TAG_TITLE, "film", nullptr));
  for (const char* name : {"theatrical", "extended"}) {
    GstTocEntry* edition = gst_toc_entry_new(GST_TOC_ENTRY_TYPE_EDITION, name);
    GstTocEntry* chapter = gst_toc_entry_new(GST_TOC_ENTRY_TYPE_CHAPTER, cat(name, 1).c_str());
    gst_toc_entry_set_start_stop_times(chapter, 5, 9);
    gst_toc_entry_set_loop(chapter, GST_TOC_LOOP_PING_PONG, 3);
    gst_toc_entry_set_tags(chapter, gst_tag_list_new(GST_TAG_TITLE, "opening", nullptr));
    gst_toc_entry_append_sub_entry(edition, chapter);
    gst_toc_append_entry(toc, edition);
  }
  Link link;
  link.sender.send(gst_event_new_toc(toc, FALSE));
  link.sender.send(gst_event_new_protection("edef8ba9", buffer_of("key").get(), "moov"));
  link.sender.push_stamps(0, 1);

  GstToc* got = nullptr;
  gst_event_parse_toc(link.receiver.pull_event(GST_EVENT_TOC).get(), &got, nullptr);
  CHECK_EQ(describe(got), describe(toc));
  gst_toc_unref(got);
  gst_toc_unref(toc);
  const Ref<GstEvent> protection = link.receiver.pull_event(GST_EVENT_PROTECTION);
  GstBuffer* key = nullptr;
  gst_event_parse_protection(protection.get(), nullptr, &key, nullptr);
  CHECK_EQ(gst_buffer_memcmp(key, 0, "key", 3), 0);
}

TEST(a_tag_that_the_consumer_has_not_registered_arrives_with_no_warning) {
  const SocketFile listener(Address(address()), 0600);
  Receiver receiver;
  MockProducer peer(listener);
  peer.greet(wire::Welcome{});
  wire::Event tags{"tags/stream", true};
  const wire::Bytes value_field =
      wire::pack(wire::Field::of("value", wire::Field::Type::boolean, true));
  wire::Writer{tags.payload}(1U, std::string("strange"),
                             wire::pack(wire::Structure{"tag", value_field}), 0U);
  peer.send(tags);
  peer.send(wire::End{});
  // Merging, as parsers and muxers do, is what warns of an unknown tag.
  const Ref<GstTagList> merged(gst_tag_list_merge(
      nullptr, tags_of(receiver.pull_event(GST_EVENT_TAG)).get(), GST_TAG_MERGE_APPEND));
  gboolean value = FALSE;
  CHECK(gst_tag_list_get_boolean(merged.get(), "strange", &value) && value);
}

TEST(a_cover_picture_of_any_size_up_to_the_limit_crosses) {
  for (const size_t size : {1000, 9'000'000, 16'000'000}) {
    set_case(cat(size));
    Link link;
    const Ref<GstBuffer> picture = random_bytes(size);
    link.sender.send(cover(picture));
    link.sender.push_stamps(0, 1);
    GstSample* sample = nullptr;
    CHECK(gst_tag_list_get_sample(tags_of(link.receiver.pull_event(GST_EVENT_TAG)).get(),
                                  GST_TAG_IMAGE, &sample));
    const Ref<GstSample> owner(sample);
    CHECK(bytes_of(gst_sample_get_buffer(sample)) == bytes_of(picture.get()));
    CHECK_EQ(take_string(gst_caps_to_string(gst_sample_get_caps(sample))), "image/png");
    CHECK(gst_structure_has_field(gst_sample_get_info(sample), "side"));
  }
}

TEST(a_tag_or_an_event_beyond_the_limit_is_left_out_with_a_warning) {
  Link link;
  link.sender.send(cover(random_bytes(17U << 20U)));
  link.sender.send(
      gst_event_new_custom(GST_EVENT_CUSTOM_DOWNSTREAM,
                           gst_structure_new("essay", "text", G_TYPE_STRING,
                                             std::string(17U << 20U, 'x').c_str(), nullptr)));
  link.sender.push_stamps(0, 1);
  const Ref<GstEvent> tags = link.receiver.pull_event(GST_EVENT_TAG);
  CHECK_EQ(title_of(tags), "album");
  CHECK_EQ(gst_tag_list_n_tags(tags_of(tags).get()), 1);
  link.receiver.expect_stamps(0, 1);
  CHECK_SAYS(link.sender.await_warning(),
             "the tag 'image' cannot cross the link, since it exceeds");
  CHECK_SAYS(link.sender.await_warning(), "essay' cannot cross the link, since it exceeds");
}

TEST(upstream_events_wait_for_a_busy_pipeline_up_to_32_mib_and_then_are_counted) {
  Link link;
  link.sender.push_stamps(0, 1);
  link.receiver.pull();
  std::promise<void> may_go_on;
  std::shared_future<void> gate = may_go_on.get_future();
  gst_pad_add_probe(
      link.sender.pad(), GST_PAD_PROBE_TYPE_EVENT_UPSTREAM,
      [](GstPad*, GstPadProbeInfo* info, gpointer data) {
        if (GST_EVENT_TYPE(GST_PAD_PROBE_INFO_EVENT(info)) == GST_EVENT_CUSTOM_UPSTREAM)
          static_cast<std::shared_future<void>*>(data)->wait();
        return GST_PAD_PROBE_OK;
      },
      &gate, nullptr);
  const auto send = [&](const std::string& fields) {
    return gst_pad_push_event(link.receiver.pad(),
                              custom(GST_EVENT_CUSTOM_UPSTREAM, fields.c_str()));
  };
  for (int i = 0; i < 5000; ++i)
    CHECK(send(cat("note,n=", i)));
  const std::string large = "large,text=" + std::string(1U << 20U, 'x');
  EVENTUALLY(send(large), link.sender.count(GST_MESSAGE_WARNING) > 0);
  CHECK_SAYS(link.sender.await_warning(), "upstream events, from consumer");
  may_go_on.set_value();
  for (int i = 0; i < 5000; ++i)
    CHECK_EQ(fields_of(link.sender.await_upstream_event()), cat("note, n=(int)", i, ';'));
  for (int i = 0; i < 30; ++i)
    CHECK(gst_event_has_name(link.sender.await_upstream_event().get(), "large"));
  link.receiver.stop();
  EVENTUALLY(link.sender.clients() == 0);
  // Signals queue behind the events.
  std::promise<void> drained;
  g_signal_connect_swapped(link.sender.element("sink"), "client-connected",
                           G_CALLBACK(+[](std::promise<void>* done) { done->set_value(); }),
                           &drained);
  const Receiver next;
  drained.get_future().wait();
}

TEST(upstream_events_that_a_frozen_producer_has_no_room_for_are_refused_with_a_warning) {
  const SocketFile listener(Address(address()), 0600);
  Receiver receiver;
  MockProducer peer(listener);
  const std::string large = "large,text=" + std::string(1U << 20U, 'x');
  int taken = 0;
  while (gst_pad_push_event(receiver.pad(), custom(GST_EVENT_CUSTOM_UPSTREAM, large.c_str())))
    CHECK(++taken <= 32);
  CHECK(taken >= 31);
  CHECK_SAYS(receiver.await_warning(), "32 MiB of events are waiting");
}

TEST(an_event_of_the_past_keeps_its_place_among_frames_and_caps) {
  Sender sender("history=60");
  sender.set_caps(stamp_caps());
  sender.push_stamps(1, 1);
  sender.send(gst_event_new_custom(GST_EVENT_CUSTOM_DOWNSTREAM, gst_structure_new_empty("door")));
  sender.set_caps(stamp_caps(128, 48));
  sender.push_stamps(2, 1);
  Receiver receiver("lossless=true rewind=60");
  receiver.expect_stamps(1, 1);
  receiver.pull_event(GST_EVENT_CUSTOM_DOWNSTREAM);
  receiver.pull_event(GST_EVENT_CAPS);
  receiver.expect_stamps(2, 1);
}

}  // namespace cudaipc::test::events_suite
