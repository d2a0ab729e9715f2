// SPDX-License-Identifier: LGPL-2.1-or-later
// Every interleaving of a ring's writer and reader, on the real RingCursors, for lost wake-ups.
//
// It also checks that each access is sequentially consistent. C++ then promises that every run is
// one of these interleavings, on Arm as on x86.

#include <map>
#include <set>

#include "check/check.h"
#include "transport/ring_cursors.h"

namespace cudaipc::test::ring_model_suite {

namespace {

enum Cell : uint8_t { written, taken, wake, stuck_at, writers_bell, readers_bell, cells };

struct Step {
  enum class Kind { load, store, sleep, end } kind = Kind::end;
  Cell cell{};
  uint32_t value = 0;
};

// A side is a function of what it has loaded. To learn its next step, it is run again from the
// start with the results so far, and stopped by an exception when it goes beyond them.
class Replay {
 public:
  explicit Replay(const std::vector<uint32_t>& results) : results_(results) {}

  uint32_t take(Step step) {
    if (done_ == results_.size())
      throw step;  // NOLINT(hicpp-exception-baseclass)
    return results_[done_++];
  }
  void ring(Cell bell) { take({Step::Kind::store, bell, 1}); }
  void sleep(Cell bell) { take({Step::Kind::sleep, bell}); }

 private:
  const std::vector<uint32_t>& results_;
  size_t done_ = 0;
};

struct Word {
  uint32_t load(std::memory_order order) const {
    CHECK(order == std::memory_order_seq_cst);
    return replay->take({Step::Kind::load, cell});
  }
  void store(uint32_t value, std::memory_order order) const {
    CHECK(order == std::memory_order_seq_cst);
    replay->take({Step::Kind::store, cell, value});
  }

  Replay* replay = nullptr;
  Cell cell{};
};

struct Scenario {
  std::string packets;  // An 'l' for each lazy one.
  uint32_t capacity = 0;
  Wake wake{};
  bool withdraws_wish = false;  // While it is awake.
  bool takes_all = false;       // At once, and not one by one.
  bool looks_again = true;      // Between its wish and its sleep. Without this it is faulty.
};

using Cursors = RingCursors<Word>;

void run_writer(const Scenario& scenario, Cursors& cursors, Replay& replay) {
  for (const char packet : scenario.packets) {
    while (!cursors.has_room(1)) {
      if (cursors.should_wake_for_room())
        replay.ring(readers_bell);
      replay.sleep(writers_bell);
    }
    if (cursors.publish(1, packet == 'l'))
      replay.ring(readers_bell);
  }
}

void run_reader(const Scenario& scenario, Cursors& cursors, Replay& replay) {
  for (bool has_wished = false;;) {
    while (const uint32_t unread = cursors.unread()) {
      if (cursors.consume(scenario.takes_all ? unread : 1))
        replay.ring(writers_bell);
    }
    if (!std::exchange(has_wished, !scenario.withdraws_wish))
      cursors.set_wake(scenario.wake);
    if (!scenario.looks_again || cursors.unread() == 0)
      replay.sleep(readers_bell);
    if (scenario.withdraws_wish)
      cursors.set_wake(Wake::never);
  }
}

// The histories of one side that have come up, by number.
class Side {
 public:
  using Program = void (*)(const Scenario&, Cursors&, Replay&);

  Side(const Scenario& scenario, Program program) : scenario_(scenario), program_(program) {
    add({});
  }

  Step next_step(size_t history) const { return histories_[history].next; }
  size_t after(size_t history, uint32_t result) {
    const auto [entry, is_new] = followers_.try_emplace({history, result}, histories_.size());
    if (is_new) {
      std::vector<uint32_t> results = histories_[history].results;
      results.push_back(result);
      add(std::move(results));
    }
    return entry->second;
  }

 private:
  struct History {
    std::vector<uint32_t> results;
    Step next;
  };

  void add(std::vector<uint32_t> results) {
    Replay replay(results);
    // The writer and the reader store different words, so one head can stand for both.
    RingHead<Word> head{{&replay, written}, {&replay, taken}, {&replay, wake}, {&replay, stuck_at}};
    Cursors cursors(&head, scenario_.capacity, &head);
    Step next;
    try {
      program_(scenario_, cursors, replay);
    } catch (const Step& step) {
      next = step;
    }
    histories_.push_back({std::move(results), next});
  }

  const Scenario& scenario_;
  Program program_;
  std::vector<History> histories_;
  std::map<std::pair<size_t, uint32_t>, size_t> followers_;
};

struct Findings {
  size_t endings = 0;  // States in which neither side can move.
  size_t lost_wakes = 0;
};

Findings explore(const Scenario& scenario) {
  using State = std::pair<std::array<size_t, 2>, std::array<uint32_t, cells>>;
  std::array sides{Side(scenario, run_writer), Side(scenario, run_reader)};
  const size_t owed = scenario.wake == Wake::always ? scenario.packets.size()
                                                    : scenario.packets.find_last_not_of('l') + 1;
  Findings findings;
  std::set<State> seen{State()};
  for (std::vector<State> open{State()}; !open.empty();) {
    const State state = open.back();
    open.pop_back();
    const auto& [histories, memory] = state;
    CHECK(memory[written] - memory[taken] <= scenario.capacity);
    bool can_move = false;
    for (size_t i = 0; i < sides.size(); ++i) {
      const Step step = sides.at(i).next_step(histories.at(i));
      const uint32_t found = memory.at(step.cell);
      if (step.kind == Step::Kind::end || (step.kind == Step::Kind::sleep && found == 0))
        continue;
      can_move = true;
      State next = state;
      const bool is_load = step.kind == Step::Kind::load;
      next.first.at(i) = sides.at(i).after(histories.at(i), is_load ? found : 0);
      next.second.at(step.cell) = is_load ? found : step.value;
      if (seen.insert(next).second)
        open.push_back(next);
    }
    const bool is_done = memory[written] == scenario.packets.size() && memory[taken] >= owed;
    findings.endings += can_move ? 0 : 1;
    findings.lost_wakes += can_move || is_done ? 0 : 1;
  }
  return findings;
}

}  // namespace

TEST(no_interleaving_loses_a_wake_up) {
  const auto scripts = std::to_array<Scenario>({{"...", 3, Wake::always},
                                                {".l.", 2, Wake::always},
                                                {".l", 1, Wake::always},
                                                {"lll", 2, Wake::unless_lazy},
                                                {".l.", 3, Wake::unless_lazy},
                                                {"ll.", 2, Wake::unless_lazy},
                                                {"ll", 1, Wake::unless_lazy}});
  for (Scenario scenario : scripts) {
    for (unsigned manner = 0; manner < 4; ++manner) {
      set_case(cat(scenario.packets, " in a ring of ", scenario.capacity, ", manner ", manner));
      scenario.withdraws_wish = (manner & 1U) != 0;
      scenario.takes_all = (manner & 2U) != 0;
      const Findings findings = explore(scenario);
      CHECK(findings.endings > 1);
      CHECK_EQ(findings.lost_wakes, 0);
    }
  }
}

TEST(the_search_finds_the_wake_up_that_a_careless_reader_loses) {
  CHECK(explore({.packets = ".", .capacity = 1, .wake = Wake::always, .looks_again = false})
            .lost_wakes > 0);
}

}  // namespace cudaipc::test::ring_model_suite
