// SPDX-License-Identifier: LGPL-2.1-or-later
// Frames cross with no copy where they can, and with one counted copy where they cannot.

#include <set>

#include "check/pipelines.h"

namespace cudaipc::test::sharing_suite {

namespace {

// Without gstreamer-cuda, upstream cannot write to a GPU slot.
uint64_t unavoidable_copies(uint64_t frames) {
  return on_gpu() && !has_cuda_memory() ? frames : 0;
}

}  // namespace

TEST(frames_from_the_proposed_pool_cross_with_no_copy_and_one_import_a_slot) {
  Link link;
  for (uint32_t stamp = 0; stamp < 200; ++stamp) {
    link.sender.push_stamps(stamp, 1);
    const Ref<GstBuffer> buffer = link.receiver.pull();
    CHECK_EQ(read_stamp(buffer.get()), stamp);
    GstMemory* memory = gst_buffer_peek_memory(buffer.get(), 0);
    CHECK(GST_MEMORY_IS_READONLY(memory));
    CHECK_EQ(is_on_device(memory), on_gpu());
    CHECK_EQ(gst_memory_is_type(memory, "gst.cuda.memory") != 0, has_cuda_memory());
  }
  CHECK_EQ(link.sender.stat("sink", "copied"), unavoidable_copies(200));
  CHECK_EQ(link.receiver.stat("src", "copied"), 0);
  CHECK_EQ(link.sender.stat("sink", "frames"), 200);
  CHECK_EQ(link.receiver.stat("src", "frames"), 200);
  CHECK(link.receiver.stat("src", "imports") <= 10);
  for (const auto& stats : {link.sender.stats("sink"), link.receiver.stats("src")})
    CHECK_EQ(std::string(gst_structure_get_string(stats.get(), "backend")),
             on_gpu() ? "cuda" : "host");
}

TEST(system_memory_and_several_memories_take_one_counted_copy) {
  Link link;
  link.sender.set_caps("video/x-raw,format=RGBA,width=64,height=48");
  const Ref<GstBuffer> whole = random_bytes(size_t{64} * 48 * 4);
  Ref<GstBuffer> pieces(gst_buffer_new());
  for (const auto& [offset, size] : {std::pair(0, 1000), std::pair(1000, 64 * 48 * 4 - 1000)})
    gst_buffer_append_memory(pieces.get(),
                             gst_memory_copy(gst_buffer_peek_memory(whole.get(), 0), offset, size));
  link.receiver.stop();

  Receiver receiver("lossless=true", {.caps = "video/x-raw", .takes_video_meta = false});
  receiver.await_element_message("cudaipc-connected");
  link.sender.push(adopt(gst_buffer_ref(whole.get())));
  link.sender.push(std::move(pieces));
  CHECK(bytes_of(receiver.pull().get()) == bytes_of(whole.get()));
  CHECK(bytes_of(receiver.pull().get()) == bytes_of(whole.get()));
  CHECK_EQ(link.sender.stat("sink", "copied"), 2);
}

TEST(input_behind_a_tee_takes_one_counted_copy) {
  Pipeline producer(cat("stampsrc num-buffers=20 ! ", stamp_caps(), " ! tee name=t ! queue ! ",
                        sink("min-clients=1 sync=false"), "t. ! queue ! fakesink"));
  Pipeline consumer(src("lossless=true") + "! stampsink name=check");
  producer.play();
  consumer.play().await(GST_MESSAGE_EOS);
  CHECK_EQ(consumer.stat("check", "frames"), 20);
  CHECK_EQ(producer.stat("sink", "copied"), 20);
  CHECK_EQ(consumer.stat("src", "copied"), 0);
}

TEST(a_link_can_feed_another_link) {
  Link link;
  Pipeline relay(cat(src("lossless=true"), "! ",
                     sink("min-clients=1 sync=false async=false address=" + address("second"))));
  Receiver last("lossless=true address=" + address("second"));
  relay.play();
  link.sender.await_clients(2);
  EVENTUALLY(relay.clients() == 1);
  link.sender.push_stamps(1, 5);
  last.expect_stamps(1, 5);
}

TEST(io_mode_copy_copies_every_frame_and_holds_none) {
  Link link("lossless=true io-mode=copy window=2");
  std::vector<Ref<GstBuffer>> kept;
  for (uint32_t stamp = 0; stamp < 12; ++stamp) {
    link.sender.push_stamps(stamp, 1);
    kept.push_back(link.receiver.pull());
  }
  EVENTUALLY(link.sender.stat("sink", "held") == 0);
  CHECK_EQ(link.receiver.stat("src", "copied"), 12);
  for (uint32_t stamp = 0; stamp < 12; ++stamp)
    CHECK_EQ(read_stamp(kept[stamp].get()), stamp);
}

TEST(io_mode_import_holds_the_whole_window_and_then_drops_all_but_the_newest) {
  Link link("io-mode=import window=4");
  std::vector<Ref<GstBuffer>> kept;
  for (uint32_t stamp = 0; stamp < 4; ++stamp) {
    link.sender.push_stamps(stamp, 1);
    kept.push_back(link.receiver.pull());
  }
  link.sender.push_stamps(4, 10);
  CHECK_EQ(link.sender.stat("sink", "held"), 4);
  CHECK_EQ(link.sender.stat("sink", "skipped"), 9);
  CHECK_EQ(link.receiver.stat("src", "copied"), 0);

  kept.clear();
  const Ref<GstBuffer> newest = link.receiver.pull();
  CHECK_EQ(read_stamp(newest.get()), 13U);
  CHECK(GST_BUFFER_IS_DISCONT(newest.get()));
  CHECK_EQ(link.receiver.stat("src", "skipped"), 9);
}

TEST(io_mode_auto_copies_only_what_would_run_the_window_dry) {
  for (const int window : {1, 2, 8}) {
    set_case(cat("window ", window));
    Link link(cat("lossless=true window=", window));
    std::vector<Ref<GstBuffer>> kept;
    for (uint32_t stamp = 0; stamp < 30; ++stamp) {
      link.sender.push_stamps(stamp, 1);
      kept.push_back(link.receiver.pull());
    }
    CHECK_EQ(link.receiver.stat("src", "copied"), 30 - (window - 1));
    for (uint32_t stamp = 0; stamp < 30; ++stamp)
      CHECK_EQ(read_stamp(kept[stamp].get()), stamp);
  }
}

TEST(a_long_queue_downstream_does_not_deadlock) {
  Pipeline producer(
      cat("stampsrc num-buffers=100 ! ", stamp_caps(), " ! ", sink("min-clients=1 sync=false")));
  Pipeline consumer(src("lossless=true") +
                    "! queue min-threshold-buffers=40 max-size-time=0 ! stampsink name=check");
  producer.play();
  consumer.play().await(GST_MESSAGE_EOS);
  CHECK_EQ(consumer.stat("check", "frames"), 100);
  CHECK_EQ(producer.count(GST_MESSAGE_WARNING), 0);
}

TEST(an_encoder_with_lookahead_does_not_deadlock) {
  need_elements({"x264enc"});
  Pipeline producer("videotestsrc num-buffers=100 ! video/x-raw,format=I420 ! " +
                    sink("min-clients=1 sync=false"));
  Pipeline consumer(src("lossless=true") + "! x264enc rc-lookahead=40 ! fakesink name=end");
  producer.play();
  consumer.play().await(GST_MESSAGE_EOS);
  CHECK_EQ(consumer.stat("end", "rendered"), 100);
  CHECK_EQ(producer.count(GST_MESSAGE_WARNING), 0);
}

TEST(one_buffer_pushed_many_times_gives_each_frame_its_own_memory) {
  Link link;
  const Ref<GstBuffer> frozen = link.sender.stamped(7);
  std::vector<Ref<GstBuffer>> kept;
  std::set<GstMemory*> memories;
  for (int i = 0; i < 30; ++i) {
    link.sender.push(adopt(gst_buffer_copy(frozen.get())));
    kept.push_back(link.receiver.pull());
    memories.insert(gst_buffer_peek_memory(kept.back().get(), 0));
    CHECK_EQ(read_stamp(kept.back().get()), 7U);
  }
  CHECK_EQ(memories.size(), 30);
  CHECK_EQ(link.sender.stat("sink", "copied"), unavoidable_copies(30));
}

TEST(videorate_and_imagefreeze_do_not_deadlock) {
  need_elements({"videorate", "imagefreeze"});
  for (const char* repeater :
       {"num-buffers=1 ! video/x-raw ! imagefreeze num-buffers=60",
        "num-buffers=5 ! video/x-raw,framerate=1/1 ! videorate ! video/x-raw,framerate=30/1"}) {
    set_case(repeater);
    Pipeline producer(cat("videotestsrc ", repeater, " ! ", sink("min-clients=1 sync=false")));
    Pipeline consumer(src("lossless=true window=2") + "! fakesink name=end");
    producer.play();
    consumer.play().await(GST_MESSAGE_EOS);
    CHECK(consumer.stat("end", "rendered") >= 60);
    CHECK_EQ(consumer.stat("end", "rendered"), producer.stat("sink", "frames"));
  }
}

TEST(writing_in_place_upstream_never_changes_a_held_frame) {
  Link link;
  Ref<GstBuffer> buffer = link.sender.stamped(1);
  link.sender.push(adopt(gst_buffer_ref(buffer.get())));
  const Ref<GstBuffer> held = link.receiver.pull();

  // As another tee branch would, once the sink has dropped its reference.
  CHECK(gst_buffer_is_writable(buffer.get()));
  write_stamp(buffer.get(), 2);
  link.sender.push(std::move(buffer));
  link.receiver.expect_stamps(2, 1);
  CHECK_EQ(read_stamp(held.get()), 1U);
}

TEST(a_writer_that_keeps_its_map_never_changes_a_held_frame) {
  Link link;
  const Ref<GstBuffer> buffer = link.sender.stamped(1);
  GstMemory* memory = gst_buffer_peek_memory(buffer.get(), 0);
  GstMapInfo map;
  const int for_cuda = is_on_device(memory) ? GST_MAP_FLAG_LAST << 1 : 0;
  CHECK(gst_memory_map(memory, &map, GstMapFlags(GST_MAP_READWRITE | for_cuda)));
  link.sender.push(adopt(gst_buffer_ref(buffer.get())));
  const Ref<GstBuffer> held = link.receiver.pull();

  const std::vector<uint8_t> other(map.size, 0xee);
  Machine::get().device().copy(
      std::array{Copy::bytes(map.data, is_on_device(memory) ? Backend::cuda : Backend::host,
                             other.data(), Backend::host, map.size)});
  gst_memory_unmap(memory, &map);
  CHECK_EQ(read_stamp(held.get()), 1U);
  CHECK_EQ(link.sender.stat("sink", "copied"), 1);
}

TEST(writing_in_place_downstream_never_changes_another_consumers_frame) {
  Link link;
  Receiver other;
  link.sender.await_clients(2);
  link.sender.push_stamps(1, 1);
  const Ref<GstBuffer> mine = link.receiver.pull();
  write_stamp(mine.get(), 2);
  CHECK_EQ(read_stamp(mine.get()), 2U);
  other.expect_stamps(1, 1);
}

}  // namespace cudaipc::test::sharing_suite
