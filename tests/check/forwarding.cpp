// SPDX-License-Identifier: LGPL-2.1-or-later
// A source and a sink in one pipeline pass frames on in place, and a lease keeps them safe.

#include <fcntl.h>

#include "check/fakes.h"
#include "check/mocks.h"
#include "check/pipelines.h"
#include "consumer/consumer.h"
#include "memory/host/host.h"
#include "producer/producer.h"

namespace cudaipc::test::forwarding_suite {

namespace {

// From the test's address to "next".
class Relay : public Pipeline {
 public:
  explicit Relay(const std::string& middle = "identity name=middle")
      : Pipeline(cat(src("lossless=true timestamp-mode=original"), " ! ", middle, " ! ",
                     sink("sync=false async=false address=" + address("next")))) {
    play();
  }

  uint64_t copies() const { return stat("src", "copied") + stat("sink", "copied"); }
};

struct Chain {
  explicit Chain(const std::string& middle = "identity name=middle")
      : relay(std::make_unique<Relay>(middle)) {
    sender.set_caps(stamp_caps());
    sender.await_clients();
    EVENTUALLY(relay->clients() == 1);
  }

  void edit_with(GstPadProbeCallback edit) const {
    gst_pad_add_probe(adopt(gst_element_get_static_pad(relay->element("middle"), "src")).get(),
                      GST_PAD_PROBE_TYPE_BUFFER, edit, nullptr, nullptr);
  }

  Sender sender;
  std::unique_ptr<Relay> relay;
  Receiver receiver{"lossless=true timestamp-mode=original forward-eos=false address=" +
                    address("next")};
};

GstBuffer* writable_buffer(GstPadProbeInfo* info) {
  info->data = gst_buffer_make_writable(GST_PAD_PROBE_INFO_BUFFER(info));
  return GST_PAD_PROBE_INFO_BUFFER(info);
}

}  // namespace

TEST(a_frame_is_passed_on_with_its_times_its_flags_and_the_metas_added_on_the_way) {
  Chain chain("queue ! identity name=middle ! tee");
  chain.edit_with([](GstPad*, GstPadProbeInfo* info, gpointer) {
    gst_buffer_add_video_region_of_interest_meta(writable_buffer(info), "cat", 1, 2, 3, 4);
    return GST_PAD_PROBE_OK;
  });
  for (uint32_t stamp = 1; stamp <= 250; ++stamp) {
    Ref<GstBuffer> sent = chain.sender.stamped(stamp);
    GST_BUFFER_PTS(sent.get()) = stamp * GST_MSECOND;
    GST_BUFFER_FLAG_SET(sent.get(), GST_BUFFER_FLAG_MARKER);
    CHECK_EQ(chain.sender.push(std::move(sent)), GST_FLOW_OK);
    const Ref<GstBuffer> got = chain.receiver.pull();
    CHECK_EQ(read_stamp(got.get()), stamp);
    CHECK_EQ(GST_BUFFER_PTS(got.get()), stamp * GST_MSECOND);
    CHECK(GST_BUFFER_FLAG_IS_SET(got.get(), GST_BUFFER_FLAG_MARKER));
    CHECK(gst_buffer_get_meta(got.get(), GST_VIDEO_REGION_OF_INTEREST_META_API_TYPE));
  }
  CHECK(gst_caps_is_equal(chain.receiver.caps(),
                          adopt(gst_pad_get_current_caps(chain.sender.pad())).get()));
  CHECK_EQ(chain.relay->copies(), 0);
  EVENTUALLY(chain.sender.stat("sink", "held") == 0);
}

TEST(a_frame_that_an_element_has_written_to_is_copied_and_its_first_producers_is_untouched) {
  Chain chain;
  Receiver direct;
  chain.sender.await_clients(2);
  chain.edit_with([](GstPad*, GstPadProbeInfo* info, gpointer) {
    write_stamp(writable_buffer(info), 99);
    return GST_PAD_PROBE_OK;
  });
  chain.sender.push_stamps(1, 1);
  CHECK_EQ(read_stamp(chain.receiver.pull().get()), 99U);
  CHECK_EQ(read_stamp(direct.pull().get()), 1U);
  CHECK_EQ(chain.relay->stat("sink", "copied"), 1);
}

TEST(packets_are_passed_on_in_place) {
  Chain chain;
  chain.sender.set_caps("text/plain");
  for (int i = 0; i < 300; ++i)
    CHECK_EQ(chain.sender.push(buffer_of(cat(i))), GST_FLOW_OK);
  for (int i = 0; i < 300; ++i)
    CHECK(std::ranges::equal(bytes_of(chain.receiver.pull().get()), cat(i)));
  CHECK_EQ(chain.relay->copies(), 0);
}

TEST(a_held_frame_outlives_the_stage_that_forwarded_it_and_then_all_is_let_go) {
  Chain chain;
  chain.sender.push_stamps(1, 1);
  Ref<GstBuffer> held = chain.receiver.pull();
  chain.relay.reset();
  for (uint32_t stamp = 2; stamp < 40; ++stamp)
    chain.sender.push_stamps(stamp, 1);
  CHECK_EQ(read_stamp(held.get()), 1U);
  held.reset();
  EVENTUALLY(chain.sender.stat("sink", "held") == 0);
  EVENTUALLY(chain.receiver.stat("src", "pool-bytes") == 0);
}

TEST(a_lost_consumers_frames_stay_held_until_its_lease_is_closed_and_it_counts_as_no_client) {
  Sender sender("max-clients=1");
  sender.set_caps(stamp_caps());
  Fd lease;
  {
    MockConsumer lost;
    lost.greet(wire::Hello{});
    lease = lost.expect_lease();
    sender.push_stamps(1, 3);
    lost.expect<wire::Frame>();
  }
  // What a peer writes there ends nothing.
  CHECK_EQ(write(lease.get(), "x", 1), 1);
  sender.await_clients(0);
  MockConsumer().join();
  CHECK_EQ(sender.stat("sink", "held"), 3);
  lease = {};
  EVENTUALLY(sender.stat("sink", "held") == 0);
}

TEST_ON(host, leases_and_tensors_that_do_not_fit_are_protocol_errors) {
  const auto fd = [] { return Fd(open("/dev/null", O_RDONLY | O_CLOEXEC)); };
  const auto refusal = [&](const std::function<void(Connection&)>& mislead) {
    Connection connection(Transport(Fd(), Transport::Role::consumer), 1, 0);
    connection.accept(wire::Stream{});
    connection.accept(wire::Pool{1}, fd());
    return error_of([&] { mislead(connection); });
  };
  CHECK_SAYS(refusal([&](Connection& c) { c.accept(wire::Lease{1}, Fd()); }), "without its file");
  CHECK_SAYS(refusal([&](Connection& c) { c.accept(wire::Lease{}, fd()); }), "after a pool");
  CHECK_SAYS(refusal([&](Connection& c) { c.accept(wire::Lease{2}, fd()); }), "follows no pool");
  CHECK_SAYS(refusal([&](Connection& c) {
               for (size_t i = 0; i <= wire::max_leases; ++i)
                 c.accept(wire::Lease{1}, fd());
             }),
             "too many leases");

  const auto tensor_refusal = [&](const wire::Tensor& tensor) {
    return refusal([&](Connection& c) {
      c.accept(wire::Slot{1, 2, 512});
      wire::Frame frame{.sequence = 1, .tensors = {tensor}};
      wire::check(frame);
      c.accept(frame);
    });
  };
  CHECK_EQ(tensor_refusal({"a", {}, {256}, false, 2, 256}), "no error");
  CHECK_SAYS(tensor_refusal({"a", {}, {257}, false, 2, 256}), "beyond its slot");
  CHECK_SAYS(tensor_refusal({"a", {}, {0}, false, 2, 512}), "beyond its slot");
  CHECK_SAYS(tensor_refusal({"a", {}, {1}, false, 2, UINT64_MAX - 255}), "beyond its slot");
  CHECK_SAYS(tensor_refusal({"a", {}, {1}, false, 2, 1}), "not aligned");
  CHECK_SAYS(tensor_refusal({"a", {}, {1}, false, 3}), "unknown or retired slot");
  CHECK_SAYS(tensor_refusal({"a", {0, 0}, {1}, false, 2}), "no bits");
  CHECK_SAYS(tensor_refusal({"a", {}, {INT64_MAX, 2, 0}, false, 2}), "4 GiB");
}

TEST_ON(host, a_stage_passes_its_holds_on_so_its_consumer_may_keep_more_than_its_window) {
  Sender sender;
  sender.set_caps(stamp_caps());
  Consumer input({.address = address(), .lossless = true, .window = 1});
  Producer stage({.address = address("next")});
  Receiver receiver("lossless=true window=32 address=" + address("next"));
  sender.await_clients();
  EVENTUALLY(stage.status().consumers.size() == 1);

  std::vector<Ref<GstBuffer>> kept;
  for (uint32_t stamp = 0; stamp < 20; ++stamp) {
    sender.push_stamps(stamp, 1);
    Consumer::Delivery got;
    while (!got.frame)
      got = input.receive(never);
    const ForeignRef pixels =
        got.frame.part_at(got.frame.import(*host_device()), got.frame.description.size);
    stage.set_stream(*got.stream);
    stage.publish(got.frame.description, {&pixels, {}, got.frame.hold_for_forwarding()}, {});
    kept.push_back(receiver.pull());
  }
  for (uint32_t stamp = 0; stamp < kept.size(); ++stamp)
    CHECK_EQ(read_stamp(kept[stamp].get()), stamp);
  CHECK_EQ(stage.status().copied, 0U);
  CHECK_EQ(sender.stat("sink", "held"), 20);
  kept.clear();
  EVENTUALLY(sender.stat("sink", "held") == 0);
}

}  // namespace cudaipc::test::forwarding_suite
