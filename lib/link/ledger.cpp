// SPDX-License-Identifier: LGPL-2.1-or-later
#include "link/ledger.h"

#include <algorithm>
#include <utility>

namespace cudaipc {

void Ledger::add_pool(PoolId pool) {
  pools_.try_emplace(pool);
}

void Ledger::add_slot(PoolId pool, SlotId slot, uint64_t size) {
  free_if_unused(slots_.emplace(slot, Slot{slot, pool, size}).first->second);
}

void Ledger::close_pool(PoolId pool) {
  if (is_open(pool))
    pools_.at(pool).phase = Phase::closed;
}

bool Ledger::is_open(PoolId pool) const {
  const auto found = pools_.find(pool);
  return found != pools_.end() && found->second.phase == Phase::open;
}

std::optional<SlotId> Ledger::lend(PoolId pool, uint64_t size) {
  if (!is_open(pool))
    return std::nullopt;
  std::vector<Slot*>& free = pools_.at(pool).free;
  const auto found =
      std::find_if(free.rbegin(), free.rend(), [size](const Slot* s) { return s->size == size; });
  if (found == free.rend())
    return std::nullopt;
  const SlotId slot = (*found)->id;
  free.erase(std::next(found).base());
  lend_again(slot);
  return slot;
}

void Ledger::lend_again(SlotId slot) {
  Slot& entry = slots_.at(slot);
  ++entry.loans;
  ++pools_.at(entry.pool).loans;
}

void Ledger::give_back(SlotId slot) {
  Slot& entry = slots_.at(slot);
  --entry.loans;
  --pools_.at(entry.pool).loans;
  free_if_unused(entry);
}

void Ledger::add_consumer(ConsumerId consumer) {
  consumers_.try_emplace(consumer);
}

void Ledger::remove_consumer(ConsumerId consumer) {
  if (const auto removed = consumers_.extract(consumer)) {
    for (const Hold& hold : removed.mapped().holds)
      drop_hold(hold.slot);
  }
}

Ledger::News Ledger::hold(ConsumerId consumer, Sequence sequence, SlotId slot, SlotId shared) {
  Consumer& holder = consumers_.at(consumer);
  holder.use.add(shared);
  if (slot == wire::no_slot) {
    holder.holds.push_back({sequence, nullptr, shared});
    return {};
  }
  Slot& entry = slots_.at(slot);
  holder.holds.push_back({sequence, &entry, shared});
  ++entry.holds;
  const auto [pool, pool_is_new] = holder.known.try_emplace(entry.pool);
  return {.pool = pool_is_new, .slot = pool->second.insert(slot).second};
}

bool Ledger::release(ConsumerId consumer, Sequence sequence) {
  Consumer& holder = consumers_.at(consumer);
  const auto hold = std::ranges::lower_bound(holder.holds, sequence, {}, &Hold::sequence);
  if (hold == holder.holds.end() || hold->sequence != sequence)
    return false;
  drop_hold(hold->slot);
  holder.use.remove(hold->shared);
  holder.holds.erase(hold);
  return true;
}

bool Ledger::let_go(ConsumerId consumer, PoolId pool) {
  Consumer& holder = consumers_.at(consumer);
  const auto in_pool = [pool](const auto& hold) { return hold.slot && hold.slot->pool == pool; };
  if (!holder.known.contains(pool) || pools_.at(pool).phase != Phase::retired ||
      std::ranges::any_of(holder.holds, in_pool))
    return false;
  holder.known.erase(pool);
  return true;
}

Ledger::Settlement Ledger::settle() {
  Settlement settlement;
  for (auto& [id, pool] : pools_) {
    if (pool.phase == Phase::open || pool.loans > 0)
      continue;
    bool is_known = false;
    for (const auto& [consumer_id, consumer] : consumers_) {
      if (!consumer.known.contains(id))
        continue;
      is_known = true;
      if (pool.phase == Phase::closed)
        settlement.retirements.emplace_back(consumer_id, id);
    }
    pool.phase = Phase::retired;
    if (!is_known)
      settlement.dead.push_back(id);
  }
  for (const PoolId dead : settlement.dead) {
    pools_.erase(dead);
    std::erase_if(slots_, [dead](const auto& slot) { return slot.second.pool == dead; });
  }
  return settlement;
}

size_t Ledger::free_slots(PoolId pool, uint64_t size) const {
  if (!is_open(pool))
    return 0;
  return static_cast<size_t>(std::ranges::count(pools_.at(pool).free, size, &Slot::size));
}

uint64_t Ledger::free_bytes(PoolId pool) const {
  uint64_t bytes = 0;
  for (const Slot* slot : pools_.at(pool).free)
    bytes += slot->size;
  return bytes;
}

bool Ledger::may_learn_pool(ConsumerId consumer, size_t most_retired) const {
  const auto& known = consumers_.at(consumer).known;
  const auto is_retired = [this](const auto& pool) {
    return pools_.at(pool.first).phase == Phase::retired;
  };
  return known.size() < wire::max_pools &&
         (known.size() < most_retired ||
          std::cmp_less(std::ranges::count_if(known, is_retired), most_retired));
}

size_t Ledger::held_slots() const {
  return static_cast<size_t>(
      std::ranges::count_if(slots_, [](const auto& slot) { return slot.second.holds > 0; }));
}

void Ledger::drop_hold(Slot* slot) {
  if (slot) {
    --slot->holds;
    free_if_unused(*slot);
  }
}

void Ledger::free_if_unused(Slot& slot) {
  if (slot.is_free())
    pools_.at(slot.pool).free.push_back(&slot);
}

}  // namespace cudaipc
