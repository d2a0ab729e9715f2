// SPDX-License-Identifier: LGPL-2.1-or-later
#include "slots/ledger.h"

#include <algorithm>
#include <bit>
#include <set>

namespace cudaipc {

void Ledger::add_pool(PoolId pool, std::optional<PoolId> generation) {
  pools_.emplace(pool, PoolEntry{generation.value_or(pool)});
}

void Ledger::add_foreign_pool(PoolId pool) {
  pools_.emplace(pool, PoolEntry{.generation = pool, .is_foreign = true});
}

void Ledger::add_slot(PoolId pool, SlotId slot, uint64_t size) {
  // Now, so that giving a slot back never needs memory.
  PoolEntry& entry = pools_.at(pool);
  entry.free.reserve(std::bit_ceil(++entry.slots));
  free_if_unused(slots_.emplace(slot, SlotEntry{slot, pool, &entry, size}).first->second);
}

void Ledger::close_pool(PoolId pool) {
  if (is_open(pool))
    pools_.at(pool).phase = Phase::closed;
}

bool Ledger::is_open(PoolId pool) const {
  const auto found = pools_.find(pool);
  return found != pools_.end() && found->second.phase == Phase::open;
}

[[gnu::hot]] std::optional<SlotId> Ledger::lend(PoolId pool, uint64_t size) {
  const auto entry = pools_.find(pool);
  if (entry == pools_.end() || entry->second.phase != Phase::open)
    return std::nullopt;
  std::vector<SlotEntry*>& free = entry->second.free;
  const auto found = std::find_if(free.rbegin(), free.rend(),
                                  [size](const SlotEntry* s) { return s->size == size; });
  if (found == free.rend())
    return std::nullopt;
  SlotEntry& slot = **found;
  assert(slot.is_free());
  free.erase(std::next(found).base());
  ++slot.loans;
  ++entry->second.loans;
  return slot.id;
}

void Ledger::lend_again(SlotId slot) {
  SlotEntry& entry = slots_.at(slot);
  ++entry.loans;
  ++entry.pool_entry->loans;
}

[[gnu::hot]] bool Ledger::give_back(SlotId slot) {
  SlotEntry& entry = slots_.at(slot);
  assert(entry.loans > 0);
  --entry.loans;
  --entry.pool_entry->loans;
  free_if_unused(entry);
  return entry.pool_entry->phase == Phase::open;
}

void Ledger::add_consumer(ConsumerId consumer) {
  consumers_.try_emplace(consumer);
}

void Ledger::remove_consumer(ConsumerId consumer) {
  if (auto removed = consumers_.extract(consumer)) {
    for (HoldEntry& hold : removed.mapped().holds)
      drop_hold(hold);
  }
}

[[gnu::hot]] Ledger::News Ledger::hold(ConsumerId consumer, Sequence sequence, SlotId slot,
                                       SlotId shared, std::shared_ptr<void> upstream) {
  ConsumerEntry& holder = consumers_.at(consumer);
  assert(holder.holds.empty() || holder.holds.back().sequence < sequence);
  holder.use.add(shared);
  if (slot == wire::no_slot) {
    holder.holds.push_back({sequence, nullptr, shared, std::move(upstream)});
    return {};
  }
  SlotEntry& entry = slots_.at(slot);
  holder.holds.push_back({sequence, &entry, shared, std::move(upstream)});
  return add_hold(holder, entry);
}

std::optional<Time> Ledger::holds_since(ConsumerId consumer) const {
  const std::deque<HoldEntry>& holds = consumers_.at(consumer).holds;
  const auto oldest = std::ranges::find(holds, false, &HoldEntry::is_passed_on);
  return oldest == holds.end() ? std::nullopt : std::optional(oldest->since);
}

Ledger::News Ledger::hold_too(ConsumerId consumer, SlotId slot) {
  ConsumerEntry& holder = consumers_.at(consumer);
  return add_hold(holder, *holder.holds.back().others.emplace_back(&slots_.at(slot)));
}

[[gnu::hot]] Ledger::News Ledger::add_hold(ConsumerEntry& holder, SlotEntry& slot) {
  assert(slot.pool_entry->phase != Phase::retired);
  ++slot.holds;
  const auto [pool, pool_is_new] = holder.known.try_emplace(slot.pool);
  return {.pool = pool_is_new, .slot = pool->second.insert(slot.id).second};
}

[[gnu::hot]] auto Ledger::ConsumerEntry::find(Sequence sequence)
    -> std::deque<HoldEntry>::iterator {
  // Frames usually come back in their order.
  if (!holds.empty() && holds.front().sequence == sequence)
    return holds.begin();
  const auto hold = std::ranges::lower_bound(holds, sequence, {}, &HoldEntry::sequence);
  return hold != holds.end() && hold->sequence == sequence ? hold : holds.end();
}

[[gnu::hot]] bool Ledger::pass_on(ConsumerId consumer, Sequence sequence) {
  ConsumerEntry& holder = consumers_.at(consumer);
  const auto hold = holder.find(sequence);
  if (hold == holder.holds.end() || hold->is_passed_on ||
      !holder.passed_on.has_room(hold->shared, wire::max_passed_on))
    return false;
  holder.passed_on.add(hold->shared);
  holder.use.remove(hold->shared);
  hold->is_passed_on = true;
  return true;
}

[[gnu::hot]] bool Ledger::release(ConsumerId consumer, Sequence sequence) {
  ConsumerEntry& holder = consumers_.at(consumer);
  const auto hold = holder.find(sequence);
  if (hold == holder.holds.end())
    return false;
  drop_hold(*hold);
  (hold->is_passed_on ? holder.passed_on : holder.use).remove(hold->shared);
  if (hold == holder.holds.begin())
    holder.holds.pop_front();
  else
    holder.holds.erase(hold);
  return true;
}

bool Ledger::let_go(ConsumerId consumer, PoolId pool) {
  ConsumerEntry& holder = consumers_.at(consumer);
  const auto in_pool = [pool](const HoldEntry& hold) {
    return (hold.slot && hold.slot->pool == pool) ||
           std::ranges::count(hold.others, pool, &SlotEntry::pool) > 0;
  };
  if (!holder.known.contains(pool) || pools_.at(pool).phase != Phase::retired ||
      std::ranges::any_of(holder.holds, in_pool))
    return false;
  holder.known.erase(pool);
  --holder.retired_pools;
  return true;
}

Ledger::Settlement Ledger::settle() {
  Settlement settlement;
  for (auto& [id, pool] : pools_) {
    if (pool.phase == Phase::open || pool.loans > 0)
      continue;
    bool is_known = false;
    for (auto& [consumer_id, consumer] : consumers_) {
      if (!consumer.known.contains(id))
        continue;
      is_known = true;
      if (pool.phase == Phase::closed) {
        settlement.retirements.emplace_back(consumer_id, id);
        ++consumer.retired_pools;
      }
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

[[gnu::hot]] Ledger::Stock Ledger::stock(PoolId pool, uint64_t size, size_t enough) const {
  const auto entry = pools_.find(pool);
  if (entry == pools_.end() || entry->second.phase != Phase::open)
    return {};
  const std::vector<SlotEntry*>& free = entry->second.free;
  size_t found = 0;
  for (auto slot = free.rbegin(); slot != free.rend() && found < enough; ++slot)
    found += (*slot)->size == size ? 1 : 0;
  return {found, entry->second.loans};
}

uint64_t Ledger::free_bytes(PoolId pool) const {
  uint64_t bytes = 0;
  for (const SlotEntry* slot : pools_.at(pool).free)
    bytes += slot->size;
  return bytes;
}

[[gnu::hot]] bool Ledger::may_learn_pool(ConsumerId consumer, size_t most_retired,
                                         size_t count) const {
  const auto& known = consumers_.at(consumer).known;
  if (known.size() + count > wire::max_pools)
    return false;
  if (consumers_.at(consumer).retired_pools < most_retired)
    return true;
  std::set<PoolId> retired;
  for (const auto& [id, slots] : known) {
    if (const PoolEntry& pool = pools_.at(id); pool.phase == Phase::retired)
      retired.insert(pool.generation);
  }
  return retired.size() < most_retired;
}

size_t Ledger::held_slots() const {
  return static_cast<size_t>(
      std::ranges::count_if(slots_, [](const auto& slot) { return slot.second.holds > 0; }));
}

[[gnu::hot]] void Ledger::drop_hold(HoldEntry& hold) {
  if (hold.upstream)
    discard(std::move(hold.upstream));
  const auto drop = [this](SlotEntry* slot) {
    --slot->holds;
    free_if_unused(*slot);
  };
  if (hold.slot)
    drop(hold.slot);
  std::ranges::for_each(hold.others, drop);
}

[[gnu::hot]] void Ledger::free_if_unused(SlotEntry& slot) {
  if (slot.is_free() && !slot.pool_entry->is_foreign)
    slot.pool_entry->free.push_back(&slot);
}

}  // namespace cudaipc
