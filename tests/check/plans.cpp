// SPDX-License-Identifier: LGPL-2.1-or-later
// The decisions that are plain functions of plain data: plans, max-rate's grid, and latency.

#include "check/check.h"
#include "producer/plan.h"
#include "slots/rate_grid.h"
#include "stream/kind.h"
#include "stream/latency_meter.h"

namespace cudaipc::test::plans_suite {
namespace {

constexpr int64_t ms = 1'000'000;

// The frames from `first` to 300 of a 30 fps camera whose times tremble.
std::vector<int> picked(uint64_t interval, int first, int64_t start) {
  const auto time_of = [start](int n) {
    return start + n * int64_t{33'333'333} + n * 7 % 5 * ms / 2;
  };
  RateGrid grid(interval);
  std::vector<int> frames;
  for (int n = first; n < 300; ++n) {
    if (grid.picks({}, time_of(n)))
      frames.push_back(n);
    grid.pass({}, time_of(n));
  }
  return frames;
}

}  // namespace

TEST(each_situation_has_its_plan) {
  using enum Action;
  using enum Obstacle;
  struct Row {
    const char* name;
    Situation situation;
    Plan plan;
  };
  for (const Row& row : std::to_array<Row>({
           {"room", {}, {send}},
           {"room, lossless", {.is_lossless = true}, {send}},
           {"room, stalled", {.is_lossless = true, .is_stalled = true}, {send}},
           {"another GPU", {.needs_download = true}, {download}},
           {"max-rate", {.is_picked = false}, {thin_out}},
           {"max-rate before a wait",
            {.is_lossless = true, .lack_of_room = window_is_full, .is_picked = false},
            {thin_out}},
           {"max-rate before a drop", {.is_taking = false, .is_picked = false}, {thin_out}},
           {"in the past, with no room",
            {.is_lossless = true, .lack_of_room = window_is_full, .place = Situation::Place::past},
            {replay}},
           {"far behind a file, lossy", {.place = Situation::Place::far_behind_a_file}, {replay}},
           {"far behind a file, lossless",
            {.is_lossless = true, .place = Situation::Place::far_behind_a_file},
            {wait, window_is_full}},
           {"paused", {.is_taking = false}, {drop, paused}},
           {"paused, keep-last",
            {.is_taking = false, .is_kept_for_joiners = true},
            {defer, paused}},
           {"full, lossy", {.lack_of_room = window_is_full}, {defer, window_is_full}},
           {"full, lossy, another GPU",
            {.lack_of_room = window_is_full, .needs_download = true},
            {defer, window_is_full}},
           {"full, lossless",
            {.is_lossless = true, .lack_of_room = window_is_full},
            {wait, window_is_full}},
           {"backlog, lossless",
            {.is_lossless = true, .lack_of_room = backlog_is_full},
            {wait, backlog_is_full}},
           {"old pools, lossless",
            {.is_lossless = true, .lack_of_room = keeps_old_pools},
            {wait, keeps_old_pools}},
           {"full, stalled",
            {.is_lossless = true, .is_stalled = true, .lack_of_room = window_is_full},
            {drop, window_is_full}},
           {"last slot, lossy", {.is_last_slot = true}, {drop, memory_is_short}},
           {"last slot, stalled",
            {.is_lossless = true, .is_stalled = true, .is_last_slot = true},
            {drop, memory_is_short}},
           {"last slot, lossless", {.is_lossless = true, .is_last_slot = true}, {send}},
       })) {
    set_case(row.name);
    CHECK(plan_for(row.situation) == row.plan);
  }
}

TEST(only_a_lossless_consumer_is_waited_for_and_it_loses_nothing_until_it_stalls) {
  for (unsigned bits = 0; bits < 256; ++bits) {
    const auto bit = [bits](unsigned n) { return (bits >> n & 1U) != 0; };
    const Situation now{bit(0), bit(1), bit(2), bit(3) ? Obstacle::window_is_full : Obstacle::none,
                        bit(4), bit(5), bit(6), bit(7)};
    const Action action = plan_for(now).action;
    const bool is_owed = now.is_lossless && !now.is_stalled && now.is_taking;
    set_case(cat(bits));
    CHECK(is_owed ? action != Action::drop && action != Action::defer : action != Action::wait);
    CHECK(!bit(3) || (action != Action::send && action != Action::download));
  }
}

TEST(after_its_first_frame_a_grid_picks_evenly_and_the_same_frames_whenever_it_began) {
  for (const int64_t start : {1000 * ms, 1009 * ms, 1025 * ms}) {
    const std::vector<int> early = picked(frame_interval_for(5), 1, start);
    for (size_t i = 2; i < early.size(); ++i)
      CHECK_EQ(early[i] - early[i - 1], 6);
    for (int first = 2; first < 20; ++first) {
      set_case(cat(start, ' ', first));
      const std::vector<int> late = picked(frame_interval_for(5), first, start);
      CHECK_EQ(late.at(0), first);
      CHECK(late.at(1) >= first + 6 && late.at(1) <= first + 12);
      CHECK(std::ranges::includes(early, std::span(late).subspan(1)));
    }
  }
}

TEST(caps_follow_a_max_rate_and_keep_the_rest) {
  const wire::Stream camera{.format = "NV12",
                            .width = 4,
                            .height = 2,
                            .rate_numerator = 30,
                            .caps = "video/x-raw(memory:A, meta:B), framerate=(fraction)30/1",
                            .colorimetry = "bt709",
                            .other_caps = ", a=(int)1"};
  CHECK_EQ(at_max_rate(camera, 1.0 / 3).caps,
           "video/x-raw(memory:A, meta:B), format=(string)NV12, width=(int)4, height=(int)2, "
           "framerate=(fraction)1/3, a=(int)1, colorimetry=(string)bt709");
  CHECK_SAYS(at_max_rate(camera, 29.97).caps, "2997/100");
  CHECK(at_max_rate(camera, 30) == camera);
}

TEST(latency_rises_at_once_and_falls_when_frames_have_long_been_early) {
  LatencyMeter meter;
  int64_t now = 0;
  const auto after = [&](int frames, int64_t age, int64_t own_delay) {
    for (int i = 0; i < frames; ++i)
      meter.note_frame(40 * ms, age * ms, own_delay * ms, now += 40 * ms);
    return meter.latency() / ms;
  };
  CHECK_EQ(after(1, 45, 5), 40U);
  CHECK_EQ(after(1, 120, 80), 140U);
  CHECK_EQ(after(200, 110, 70), 140U);
  CHECK_EQ(after(200, 41, 1), 40U);
  // Its times have nothing to do with the clock, so only the stage's own delay counts.
  CHECK_EQ(after(1, 3'600'000, 40), 90U);
}

}  // namespace cudaipc::test::plans_suite
