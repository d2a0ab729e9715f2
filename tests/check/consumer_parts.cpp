// SPDX-License-Identifier: LGPL-2.1-or-later
// The parts of a consumer, each alone or with stand-ins.

#include "check/fakes.h"
#include "consumer/core.h"
#include "os/socket_file.h"

namespace cudaipc::test::consumer_parts_suite {

namespace {

// A consumer with no socket and no thread, whose producer has described a stream.
struct Bench {
  explicit Bench(ConsumerOptions options, const wire::Stream& stream = {.format = "GRAY8"})
      : core((options.address = "unused", std::move(options))) {
    core.subscription.connect(transport_on(line));
    hear(wire::Welcome{}, stream);
    CHECK(line.take_types() == types_of<wire::Hello>());
  }

  template <class... Messages>
  void hear(const Messages&... messages) {
    (line.say(messages), ...);
    core.subscription.read(*core.subscription.connections().at(0));
  }

  Hold take() {
    return std::get<DeliveryQueue::HeldFrame>(
               core.subscription.take_next().value().arrival->content)
        .hold;
  }

  Line line;
  ConsumerCore core;
};

wire::Frame frame(wire::Sequence sequence, bool dependent = false) {
  return {.sequence = sequence, .dependent = dependent};
}

bool is_readable(int fd) {
  pollfd request{fd, POLLIN, 0};
  return poll(&request, 1, 0) == 1;
}

}  // namespace

TEST(a_dialer_waits_longer_between_attempts_and_gives_up_with_the_reasons) {
  Dialer dialer(Address(address()), 5s);
  const Time start = Clock::now();
  CHECK(!dialer.dial(start));
  CHECK(dialer.next_deadline(start, false) == start + 5ms);
  CHECK(!dialer.dial(start + 2s));
  CHECK(dialer.next_deadline(start + 2s, false) == start + 2100ms);
  const SocketFile listener(Address(address()), 0600);
  CHECK(!dialer.dial(start + 2050ms));
  CHECK(dialer.dial(start + 2100ms));
  dialer.found();
  dialer.lost("the camera is gone");
  CHECK(dialer.next_deadline(start + 10s, true) == start + 15s);
  CHECK_SAYS(error_of([&] { dialer.next_deadline(start + 15s, false); }), "the camera is gone");
}

TEST(a_delivery_queue_sheds_events_but_not_the_state_that_a_frame_needs) {
  DeliveryQueue queue;
  for (const char* key : {"caps-1", "note", "caps-2", "frame", "caps-3"}) {
    const std::string name = key;
    if (name == "frame")
      queue.push({.content = DeliveryQueue::HeldFrame{}});
    else
      queue.push({.content = wire::Event{name.substr(0, 4), name != "note", wire::pack(name)}});
  }
  CHECK_EQ(queue.shed_events(), 1);
  std::string left;
  while (!queue.empty()) {
    const DeliveryQueue::Arrival& next = queue.pop();
    const auto* event = std::get_if<wire::Event>(&next.content);
    left += event ? wire::unpack<std::string>(event->payload) : " frame ";
  }
  CHECK_EQ(left, "caps-2 frame caps-3");
}

TEST(a_connection_hands_over_a_retired_pool_once_nothing_in_it_is_held) {
  Line line;
  Connection connection(transport_on(line), 1, 0);
  connection.accept(wire::Stream{});
  connection.accept(wire::Pool{7}, Fd(dup(STDERR_FILENO)));
  connection.accept(wire::Slot{7, 8, 64});
  wire::Frame sent{.sequence = 1, .slot = 8};
  const Hold hold = connection.accept(sent);
  connection.accept(wire::Retire{7});
  CHECK(connection.take_unused_pools().empty());
  connection.release({&hold, 1}, wire::Release::Kind::used);
  CHECK_EQ(connection.take_unused_pools().at(0)->description.id, 7);
  CHECK_EQ(connection.pool_bytes(), 0);
}

TEST(a_release_batcher_keeps_back_less_than_a_quarter_of_the_window_under_one_fence) {
  ReleaseBatcher batcher;
  const std::shared_ptr<Device> device = host_device();
  CHECK(!batcher.may_grow(4));
  while (batcher.may_grow(16))
    batcher.add({}, device, Work::in_context());
  CHECK(batcher.takes(*device, Work::in_context()));
  CHECK(!batcher.takes(*host_device(), Work::in_context()));
  CHECK(!batcher.takes(*device, Work::on(nullptr)));
  CHECK_EQ(batcher.take().holds.size(), 3);
  CHECK(batcher.empty());
}

TEST(a_frame_without_a_slot_cannot_start_anywhere_but_at_zero) {
  CHECK_EQ(error_of([] { wire::check(wire::Frame{.start = 1}); }),
           "a frame that reaches beyond its slot");
}

TEST(a_notifier_wakes_the_receiver_only_while_it_waits) {
  ConsumerNotifier notifier(nullptr, Log());
  const int ready = notifier.ready_fd();
  notifier.announce(true);
  notifier.receiver_will_wait(ConsumerNotifier::Way::sleeps);
  Poller& poller = notifier.receiver_poller();
  CHECK(is_readable(ready) && !poller.wait(Time()));
  notifier.announce(true);
  CHECK(poller.wait(Time()));
  notifier.receiver_has_woken();
  notifier.announce(false);
  CHECK(!is_readable(ready) && !poller.wait(Time()));
}

TEST(a_lossy_subscription_drops_its_oldest_frames_and_says_so) {
  Bench bench({.buffer_size = 2});
  bench.hear(frame(1), frame(2), frame(3));
  CHECK(bench.line.take_types() == types_of<wire::Release>());
  CHECK_EQ(bench.take().sequence, 2);
  CHECK_EQ(bench.core.subscription.intake().skipped(), 1);
}

TEST(a_subscription_resumes_at_a_key_frame_and_ends_after_what_has_arrived) {
  Bench bench({.lossless = true}, {});
  bench.hear(frame(1), frame(3, true), frame(4), wire::End{4});
  CHECK(bench.core.subscription.has_ended() && !bench.core.subscription.current());
  CHECK_EQ(bench.take().sequence, 1);
  CHECK_EQ(bench.take().sequence, 4);
  CHECK_EQ(bench.core.subscription.intake().skipped(), 2);
}

TEST(a_core_releases_a_frame_only_once_its_work_is_complete) {
  Bench bench({.lossless = true});
  const auto device = std::make_shared<SlowDevice>();
  const auto holds = [&] {
    const ConsumerCore::Lock lock(bench.core.mutex);
    return bench.core.subscription.current()->holds();
  };
  bench.hear(frame(1));
  bench.core.release(bench.take(), device, Work::in_context());
  CHECK(holds() == 1 && bench.line.output.empty());
  device->finish_work();
  EVENTUALLY(holds() == 0);
  CHECK(bench.line.take_types() == types_of<wire::Release>());
}

}  // namespace cudaipc::test::consumer_parts_suite
