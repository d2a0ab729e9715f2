// SPDX-License-Identifier: LGPL-2.1-or-later
// How a consumer waits for a frame: wake-ahead and busy-poll.

#include <future>
#include <random>

#include "check/check.h"
#include "consumer/cadence.h"
#include "consumer/consumer.h"
#include "producer/head_start.h"
#include "producer/producer.h"

namespace cudaipc::test::waiting_suite {

namespace {

using Kind = Consumer::Delivery::Kind;

Duration cpu_of_this_thread() {
  timespec used{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
  return std::chrono::seconds(used.tv_sec) + Duration(used.tv_nsec);
}

std::optional<int64_t> due_after(std::initializer_list<int> arrivals) {
  Cadence cadence;
  for (const int arrival : arrivals)
    cadence.note_arrival(Time(Duration(arrival)));
  const std::optional<Time> due = cadence.next_arrival();
  return due ? std::optional(due->time_since_epoch().count()) : std::nullopt;
}

Consumer::Options at_our_address(Consumer::Options options) {
  options.address = address();
  options.lossless = true;
  return options;
}

struct Pair {
  explicit Pair(Consumer::Options options) : consumer(at_our_address(std::move(options))) {
    producer->set_stream({});
    producer->wait_for_consumers(1, never);
  }

  void publish() {
    wire::Frame frame;
    producer->publish(frame, {}, {});
  }

  // Publishes a frame after each pause, and returns the CPU time that receiving them took.
  Duration cpu_to_receive(const std::vector<Duration>& pauses) {
    const std::jthread pacer([&] {
      Time next = Clock::now();
      for (const Duration pause : pauses) {
        std::this_thread::sleep_until(next += pause);
        publish();
      }
    });
    const Duration before = cpu_of_this_thread();
    for (size_t i = 0; i < pauses.size(); ++i)
      CHECK(consumer.receive(never).kind == Kind::frame);
    return cpu_of_this_thread() - before;
  }

  std::optional<Producer> producer{std::in_place, Producer::Options{.address = address()}};
  Consumer consumer;
};

}  // namespace

TEST(a_cadence_follows_the_pace_through_a_late_frame_a_gap_and_a_stall) {
  CHECK(!due_after({100, 200, 300}));
  CHECK_EQ(due_after({100, 200, 300, 400}), 500);
  CHECK_EQ(due_after({100, 200, 300, 400, 540}), 600);
  CHECK_EQ(due_after({100, 200, 300, 400, 540, 600}), 700);
  CHECK_EQ(due_after({100, 200, 300, 400, 600}), 700);
  CHECK_EQ(due_after({100, 200, 300, 400, 9050}), 9150);
  CHECK_EQ(due_after({100, 200, 300, 400, 9050, 9150}), 9250);
  CHECK_EQ(due_after({100, 200, 300, 400, 430, 460, 490, 520, 550, 580}), 610);
}

TEST(a_head_start_is_given_after_a_pause_if_the_last_frame_was_quick) {
  HeadStart head_start;
  Time now(1s);
  const auto rings = [&](Duration pause, Duration work, bool is_sent = true) {
    const bool does = head_start.begin(now += pause);
    CHECK(!head_start.begin(now + work / 2));
    head_start.end(now += work, is_sent);
    return does;
  };
  CHECK(!rings(4ms, 20us));
  CHECK(rings(4ms, 1ms));
  CHECK(!rings(4ms, 20us, false));
  CHECK(!rings(4ms, 20us));
  CHECK(rings(4ms, 20us));
  CHECK(!rings(100us, 20us));
}

TEST(a_consumer_that_is_woken_for_a_late_frame_sleeps_again_and_gets_it) {
  Pair pair({});
  const std::jthread pacer([&] {
    for (int i = 1; i <= 30; ++i) {
      std::this_thread::sleep_for(1ms);
      pair.producer->expect_frame();
      std::this_thread::sleep_for(i % 3 == 0 ? 30ms : 0ms);
      pair.publish();
    }
  });
  const Duration before = cpu_of_this_thread();
  for (int i = 0; i < 30; ++i)
    CHECK(pair.consumer.receive(never).kind == Kind::frame);
  CHECK(cpu_of_this_thread() - before < 25ms);
}

TEST(wake_ahead_polls_just_before_each_frame_and_sleeps_for_the_rest) {
  const std::vector<Duration> paced(30, 40ms);
  const Duration sleeping = Pair({}).cpu_to_receive(paced);
  const Duration ahead = Pair({.wake_ahead = 8ms}).cpu_to_receive(paced);
  // About 26 times 8 ms on an idle machine.
  CHECK(ahead > sleeping + 30ms);
  CHECK(ahead < sleeping + 30 * 2 * 8ms);
}

TEST(wake_ahead_costs_a_bounded_time_with_a_jittery_or_stalled_producer) {
  Pair pair({.wake_ahead = 2ms});
  std::minstd_rand random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  std::vector<Duration> jittery(40);
  std::ranges::generate(jittery, [&] { return 1ms * (random() % 60); });
  CHECK(pair.cpu_to_receive(jittery) < 40 * 2 * 2ms + 40ms);

  pair.cpu_to_receive(std::vector<Duration>(10, 10ms));
  const Duration before = cpu_of_this_thread();
  for (int i = 0; i < 10; ++i)
    CHECK(pair.consumer.receive(Clock::now() + 50ms).kind == Kind::timed_out);
  CHECK(cpu_of_this_thread() - before < 2 * 2ms + 20ms);
}

TEST(wake_ahead_does_not_sleep_through_a_frame_that_comes_early) {
  Pair pair({.wake_ahead = 1ms});
  pair.cpu_to_receive({0s, 700ms, 700ms, 700ms});
  const Time start = Clock::now();
  pair.cpu_to_receive({20ms});
  CHECK(Clock::now() - start < 600ms);
}

TEST(busy_poll_runs_once_for_each_frame_however_many_calls_wait_for_it) {
  Pair pair({.busy_poll = 600ms});
  const auto cpu_to_time_out = [&](int calls) {
    const Duration before = cpu_of_this_thread();
    for (int i = 0; i < calls; ++i)
      CHECK(pair.consumer.receive(Clock::now() + 50ms).kind == Kind::timed_out);
    return cpu_of_this_thread() - before;
  };
  for (int frame = 0; frame < 2; ++frame) {
    pair.cpu_to_receive({0s});
    cpu_to_time_out(1);
    CHECK(cpu_to_time_out(11) > 15ms);
    CHECK(cpu_to_time_out(10) < 15ms);
  }
}

TEST(polling_without_end_still_sees_a_timeout_an_interruption_and_the_next_producer) {
  for (const Consumer::Options& options : {Consumer::Options{.busy_poll = Duration::max()},
                                           Consumer::Options{.wake_ahead = Duration::max()}}) {
    Pair pair(options);
    pair.cpu_to_receive(std::vector<Duration>(5, 5ms));
    CHECK(pair.consumer.receive(Clock::now() + 20ms).kind == Kind::timed_out);
    const auto start_receiving = [&] {
      auto kind = std::async(std::launch::async, [&] { return pair.consumer.receive(never).kind; });
      CHECK(kind.wait_for(50ms) == std::future_status::timeout);
      return kind;
    };

    auto interrupted = start_receiving();
    pair.consumer.set_interrupted(true);
    CHECK(interrupted.get() == Kind::interrupted);
    pair.consumer.set_interrupted(false);

    auto next = start_receiving();
    pair.producer->fail(Error(Errc::system, "it failed"));
    pair.producer.emplace(Producer::Options{.address = address()}).set_stream({});
    pair.producer->wait_for_consumers(1, never);
    pair.publish();
    CHECK(next.get() == Kind::frame);
  }
}

}  // namespace cudaipc::test::waiting_suite
