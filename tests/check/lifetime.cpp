// SPDX-License-Identifier: LGPL-2.1-or-later
// Frames and pools outlive the elements, and then go. These tests measure the GPU's memory, so
// nothing else may use the GPU beside them.

#include "check/pipelines.h"

namespace cudaipc::test::lifetime_suite {

namespace {

constexpr uint64_t step = 32U << 20U;

// The driver keeps a little for streams and events.
bool is_back_at(uint64_t baseline) {
  return memory_in_use() < baseline + step / 2;
}

}  // namespace

TEST(the_pool_outlives_its_sink_and_returns_on_release) {
  const uint64_t baseline = memory_in_use();
  Receiver receiver;
  std::vector<Ref<GstBuffer>> held;
  {
    Sender sender("min-clients=1");
    sender.set_caps(stamp_caps(1920, 1080));
    for (uint32_t stamp = 0; stamp < 5; ++stamp) {
      sender.push_stamps(stamp, 1);
      held.push_back(receiver.pull());
    }
    CHECK(time_of([&] { sender.set_state(GST_STATE_NULL); }) < 1s);
  }
  receiver.pull_event(GST_EVENT_EOS);
  CHECK_EQ(receiver.stat("src", "copied"), 0);
  CHECK(!is_back_at(baseline));
  for (uint32_t stamp = 0; stamp < 5; ++stamp)
    CHECK_EQ(read_stamp(held[stamp].get()), stamp);
  held.clear();
  EVENTUALLY(is_back_at(baseline));
}

TEST(buffers_kept_past_the_sources_destruction_stay_unchanged) {
  Sender sender("min-clients=1");
  sender.set_caps(stamp_caps());
  Ref<GstBuffer> kept;
  {
    Receiver receiver;
    sender.push_stamps(1, 3);
    kept = receiver.pull();
  }
  sender.await_clients(0);
  Receiver next;
  sender.await_clients(1);
  for (uint32_t stamp = 4; stamp < 50; ++stamp) {
    sender.push_stamps(stamp, 1);
    next.expect_stamps(stamp, 1);
  }
  CHECK_EQ(read_stamp(kept.get()), 1U);
  EVENTUALLY(sender.stat("sink", "held") == 1);
  kept.reset();
  EVENTUALLY(sender.stat("sink", "held") == 0);
}

TEST(copies_and_sub_buffers_keep_the_hold) {
  Link link;
  link.sender.push_stamps(0x01010101, 2);
  const Ref<GstBuffer> copy(gst_buffer_copy(link.receiver.pull().get()));
  const Ref<GstBuffer> part(
      gst_buffer_copy_region(link.receiver.pull().get(), GST_BUFFER_COPY_MEMORY, 8, 4));
  for (uint32_t stamp = 0; stamp < 20; ++stamp) {
    link.sender.push_stamps(stamp, 1);
    link.receiver.expect_stamps(stamp, 1);
  }
  CHECK_EQ(read_stamp(copy.get()), 0x01010101U);
  CHECK(bytes_of(part.get()) == std::vector<uint8_t>{2, 1, 1, 1});
  // A part of GstCudaMemory is a copy of its own.
  EVENTUALLY(link.sender.stat("sink", "held") == (has_cuda_memory() ? 1 : 2));
}

TEST(stopping_one_of_two_sources_in_a_process_leaves_the_other_correct) {
  Link link;
  auto other = std::make_unique<Receiver>();
  link.sender.await_clients(2);
  link.sender.push_stamps(1, 3);
  other->expect_stamps(1, 3);
  const Ref<GstBuffer> held = link.receiver.pull();
  other.reset();
  link.sender.await_clients(1);

  CHECK_EQ(read_stamp(held.get()), 1U);
  link.receiver.expect_stamps(2, 2);
  link.sender.push_stamps(4, 5);
  link.receiver.expect_stamps(4, 5);
}

TEST(each_frame_keeps_its_own_caps_and_the_old_pool_returns) {
  const uint64_t baseline = memory_in_use();
  Link link;
  std::vector<Ref<GstBuffer>> held;
  const auto caps_for = [](int i) {
    // Each pool must take at least a step.
    return cat(stamp_caps(64 + 640 * i, on_vmm() ? 4096 : 48 * i), ",framerate=", 10 * i, "/1");
  };
  for (int i = 1; i <= 4; ++i) {
    link.sender.set_caps(caps_for(i));
    link.sender.push_stamps(i, 1);
  }
  for (int i = 1; i <= 4; ++i) {
    held.push_back(link.receiver.pull());
    CHECK(gst_caps_is_equal(link.receiver.caps(),
                            adopt(gst_caps_from_string(caps_for(i).c_str())).get()));
  }
  link.sender.set_caps("video/x-raw,format=GRAY8,width=16,height=16");
  link.sender.push(link.sender.frame());
  CHECK_EQ(gst_buffer_get_video_meta(link.receiver.pull().get())->format, GST_VIDEO_FORMAT_GRAY8);
  for (uint32_t i = 1; i <= 4; ++i)
    CHECK_EQ(read_stamp(held[i - 1].get()), i);

  CHECK(!is_back_at(baseline + 4 * step));
  held.clear();
  EVENTUALLY(is_back_at(baseline + step));
  EVENTUALLY(link.sender.stat("sink", "pool-bytes") <= 2 * 512 * 16);
}

TEST(a_thousand_caps_changes_leave_memory_flat) {
  Link link;
  Ref<GstBuffer> held;
  uint64_t baseline = 0;
  for (uint32_t i = 0; i < 1000; ++i) {
    link.sender.set_caps(stamp_caps(64, static_cast<int>(16 + i % 50)));
    link.sender.push_stamps(i, 1);
    held = link.receiver.pull();
    CHECK_EQ(read_stamp(held.get()), i);
    if (i == 0)
      baseline = memory_in_use();
    if (i % 100 == 99)
      EVENTUALLY(is_back_at(baseline));
  }
}

TEST(memory_that_a_hoarder_made_the_pool_take_returns_when_it_leaves) {
  Link link;
  link.sender.set_caps(stamp_caps(1920, 1080));
  constexpr uint64_t frame_size = uint64_t{1920} * 1080 * 4;
  {
    Receiver hoarder("lossless=true window=20");
    link.sender.await_clients(2);
    link.sender.push_stamps(0, 8);
    link.receiver.expect_stamps(0, 8);
    link.sender.push_stamps(8, 8);
    link.receiver.expect_stamps(8, 8);
    CHECK(link.sender.stat("sink", "pool-bytes") >= 16 * frame_size);
  }
  EVENTUALLY(link.sender.stat("sink", "pool-bytes") <= 2 * frame_size);
  link.sender.push_stamps(16, 1);
  link.receiver.expect_stamps(16, 1);
}

TEST(upstream_keeps_a_working_pool_after_the_sink_has_stopped) {
  Link link;
  link.sender.push_stamps(1, 1);
  link.sender.set_state(GST_STATE_NULL);
  CHECK_EQ(read_stamp(link.sender.stamped(2).get()), 2U);
  link.receiver.expect_stamps(1, 1);
}

}  // namespace cudaipc::test::lifetime_suite
