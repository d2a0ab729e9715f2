// SPDX-License-Identifier: LGPL-2.1-or-later
// The ledger against a model that recomputes everything from plain lists.

#include "slots/ledger.h"

#include <random>
#include <set>

#include "check/check.h"

namespace cudaipc::test::ledger_suite {

namespace {

class Game {
 public:
  explicit Game(unsigned seed) : random_(seed) {}

  void step() {
    using Move = void (Game::*)();
    constexpr auto moves = std::to_array<Move>(
        {&Game::grow, &Game::lend, &Game::lend, &Game::give_back, &Game::give_back, &Game::hold,
         &Game::hold, &Game::release, &Game::release, &Game::pass_on, &Game::let_go, &Game::churn,
         &Game::settle});
    (this->*moves.at(below(moves.size())))();

    std::set<SlotId> held;
    for (const auto& [key, slot] : holds_)
      held.insert(slot);
    CHECK_EQ(ledger_.held_slots(), held.size());
    std::erase_if(passed_on_, [this](const auto& key) { return !holds_.contains(key); });
    for (const ConsumerId consumer : consumers_) {
      const auto all = std::ranges::count(holds_, consumer, [](auto& h) { return h.first.first; });
      const auto passed = std::ranges::count(passed_on_, consumer, [](auto& h) { return h.first; });
      CHECK_EQ(ledger_.holds(consumer), all);
      CHECK_EQ(ledger_.passed_on(consumer).places(), passed);
      CHECK_EQ(ledger_.window_use(consumer).places(), all - passed);
    }
  }

  size_t pools_destroyed = 0;

 private:
  struct Slot {
    PoolId pool;
    uint64_t size;
  };

  size_t below(size_t limit) { return random_() % limit; }
  template <class Items>
  auto any_of(Items& items) {
    return std::next(items.begin(), static_cast<ptrdiff_t>(below(items.size())));
  }
  bool is_free(SlotId slot) const {
    return !loans_.contains(slot) &&
           std::ranges::count(holds_, slot, [](auto& h) { return h.second; }) == 0;
  }

  void grow() {
    if (open_ == 0 || below(6) == 0) {
      ledger_.close_pool(open_);
      ledger_.add_pool(open_ = ++last_id_);
      pools_.insert(open_);
    }
    const Slot& slot = slots_[++last_id_] = {open_, 1 + below(2)};
    ledger_.add_slot(slot.pool, last_id_, slot.size);
  }

  void lend() {
    const PoolId pool = pools_.empty() ? 0 : *any_of(pools_);
    const uint64_t size = 1 + below(2);
    const auto suits = [&](const auto& s) {
      return s.second.pool == pool && pool == open_ && s.second.size == size && is_free(s.first);
    };
    const auto free = std::ranges::count_if(slots_, suits);
    CHECK_EQ(ledger_.stock(pool, size).free, free);
    const std::optional<SlotId> lent = ledger_.lend(pool, size);
    CHECK_EQ(lent.has_value(), free > 0);
    if (lent) {
      CHECK(suits(*slots_.find(*lent)));
      loans_.insert(*lent);
    }
  }

  void give_back() {
    if (loans_.empty())
      return;
    const auto loan = any_of(loans_);
    if (below(5) == 0) {
      ledger_.lend_again(*loan);
      loans_.insert(*loan);
    } else {
      ledger_.give_back(*loan);
      loans_.erase(loan);
    }
  }

  void hold() {
    if (loans_.empty() || consumers_.empty())
      return;
    const ConsumerId consumer = *any_of(consumers_);
    const SlotId slot = *any_of(loans_);
    const Ledger::News news = ledger_.hold(consumer, ++last_id_, slot);
    holds_[{consumer, last_id_}] = slot;
    CHECK_EQ(news.slot, told_slots_.insert({consumer, slot}).second);
    CHECK_EQ(news.pool, told_pools_.insert({consumer, slots_.at(slot).pool}).second);
  }

  void release() {
    if (holds_.empty())
      return;
    // Now and then for another consumer's frame.
    auto key = any_of(holds_)->first;
    if (below(4) == 0)
      key.first = *any_of(consumers_);
    CHECK_EQ(ledger_.release(key.first, key.second), holds_.erase(key) == 1);
    CHECK(!ledger_.release(key.first, key.second));
  }

  // The slot stays held, so the model's holds do not change.
  void pass_on() {
    if (holds_.empty())
      return;
    auto key = any_of(holds_)->first;
    if (below(4) == 0)
      key.first = *any_of(consumers_);
    CHECK_EQ(ledger_.pass_on(key.first, key.second),
             holds_.contains(key) && passed_on_.insert(key).second);
  }

  void let_go() {
    if (consumers_.empty() || pools_.empty())
      return;
    const std::pair key{*any_of(consumers_), *any_of(pools_)};
    const bool may = retired_.contains(key.second) && told_pools_.contains(key) &&
                     std::ranges::none_of(holds_, [&](const auto& h) {
                       return h.first.first == key.first && slots_.at(h.second).pool == key.second;
                     });
    CHECK_EQ(ledger_.let_go(key.first, key.second), may);
    if (may)
      told_pools_.erase(key);
  }

  void churn() {
    if (consumers_.size() < 3) {
      ledger_.add_consumer(*consumers_.insert(++last_id_).first);
    } else if (below(4) == 0) {
      const ConsumerId gone = consumers_.extract(any_of(consumers_)).value();
      ledger_.remove_consumer(gone);
      std::erase_if(holds_, [gone](const auto& h) { return h.first.first == gone; });
      std::erase_if(told_pools_, [gone](const auto& t) { return t.first == gone; });
    }
  }

  void settle() {
    std::set<std::pair<ConsumerId, PoolId>> retirements;
    std::set<PoolId> dead;
    for (const PoolId pool : pools_) {
      if (pool == open_ ||
          std::ranges::count(loans_, pool, [&](SlotId s) { return slots_.at(s).pool; }) > 0)
        continue;
      const bool is_news = retired_.insert(pool).second;
      dead.insert(pool);
      for (const auto& told : told_pools_) {
        if (told.second == pool)
          dead.erase(pool);
        if (told.second == pool && is_news)
          retirements.insert(told);
      }
    }
    const Ledger::Settlement settled = ledger_.settle();
    CHECK(std::ranges::is_permutation(settled.retirements, retirements));
    CHECK(std::ranges::is_permutation(settled.dead, dead));
    for (const auto& [id, slot] : slots_)
      CHECK(!dead.contains(slot.pool) || is_free(id));
    std::erase_if(pools_, [&](PoolId pool) { return dead.contains(pool); });
    std::erase_if(slots_, [&](const auto& slot) { return dead.contains(slot.second.pool); });
    pools_destroyed += dead.size();
  }

  std::mt19937 random_;
  Ledger ledger_;
  uint64_t last_id_ = 0;
  PoolId open_ = 0;
  std::set<PoolId> pools_;
  std::set<PoolId> retired_;
  std::map<SlotId, Slot> slots_;
  std::multiset<SlotId> loans_;
  std::set<ConsumerId> consumers_;
  std::map<std::pair<ConsumerId, Sequence>, SlotId> holds_;
  std::set<std::pair<ConsumerId, Sequence>> passed_on_;
  std::set<std::pair<ConsumerId, PoolId>> told_pools_;
  std::set<std::pair<ConsumerId, SlotId>> told_slots_;
};

}  // namespace

TEST(the_ledger_agrees_with_a_model_under_random_operations) {
  for (unsigned seed = 1; seed <= 50; ++seed) {
    set_case(cat("seed ", seed));
    Game game(seed);
    for (int i = 0; i < 3000; ++i)
      game.step();
    CHECK(game.pools_destroyed > 0);
  }
}

TEST(a_consumer_may_pass_on_only_so_many_frames_and_each_keeps_its_upstream_hold) {
  Ledger ledger;
  ledger.add_consumer(1);
  const auto upstream = std::make_shared<int>();
  for (Sequence sequence = 1; sequence <= wire::max_passed_on + 1; ++sequence) {
    ledger.hold(1, sequence, wire::no_slot, wire::no_slot, upstream);
    CHECK_EQ(ledger.pass_on(1, sequence), sequence <= wire::max_passed_on);
  }
  CHECK(ledger.release(1, 1));
  ledger.take_garbage();
  CHECK_EQ(upstream.use_count(), 1 + wire::max_passed_on);
}

}  // namespace cudaipc::test::ledger_suite
