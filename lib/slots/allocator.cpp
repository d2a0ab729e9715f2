// SPDX-License-Identifier: LGPL-2.1-or-later
#include "slots/allocator.h"

#include <algorithm>
#include <bit>

#include "os/link_mutex.h"

namespace cudaipc {
namespace {

// The driver takes GPU memory for a pool in steps of this size.
constexpr uint64_t pool_step = 32 * wire::mebibyte;

// A supply that reaches this starts afresh, which frees the slots of sizes that no longer come.
uint64_t most_bytes_for(uint64_t slot_size) {
  const uint64_t most = std::max(4 * wire::max_frame_size, 8 * slot_size);
  return round_up(std::clamp(256 * slot_size, 4 * pool_step, most), pool_step) / 4 * 3;
}

}  // namespace

void Growth::allocate() {
  assert(!LinkMutex::is_any_held());
  if (is_in_new_pool_)
    pool_ = Store::make_pool(device_, plan_);
  allocation_ = pool_->memory->allocate(plan_.slot_size);
}

SupplyId Allocator::add_supply(std::shared_ptr<Device> device) {
  supplies_.emplace(++last_supply_, Supply{.device = std::move(device)});
  return last_supply_;
}

void Allocator::remove_supply(SupplyId id) {
  close_pools(supplies_.at(id), "its stream has ended or changed");
  supplies_.erase(id);
}

[[gnu::hot]] Allocator::Stock Allocator::stock(SupplyId id, uint64_t size, size_t enough) const {
  Stock total;
  for (const PoolId pool : supplies_.at(id).pools) {
    const Stock stock = ledger_.stock(pool, size, enough - total.free);
    total.free += stock.free;
    total.loans += stock.loans;
  }
  return total;
}

[[gnu::hot]] ExportedSlot* Allocator::lend(SupplyId id, uint64_t size) {
  Supply& supply = supplies_.at(id);
  for (const PoolId pool : supply.pools) {
    if (const std::optional<SlotId> slot = ledger_.lend(pool, size)) {
      if (*slot == supply.packet_slot)
        supply.packet_slot = wire::no_slot;
      return &store_.slot(*slot);
    }
  }
  return nullptr;
}

[[gnu::hot]] void Allocator::give_back(const ExportedSlot& slot) {
  is_unsettled_ |= !ledger_.give_back(slot.description.id);
}

std::optional<Allocator::Part> Allocator::lend_packet(SupplyId id, uint64_t size) {
  Supply& supply = supplies_.at(id);
  if (supply.packet_slot == wire::no_slot || ledger_.is_free(supply.packet_slot) ||
      supply.packet_bytes + size > wire::packet_slot_size)
    return std::nullopt;
  ledger_.lend_again(supply.packet_slot);
  return Part{&store_.slot(supply.packet_slot),
              std::exchange(supply.packet_bytes, supply.packet_bytes + size)};
}

void Allocator::start_packets(SupplyId id, const ExportedSlot& slot, uint64_t first_size) {
  if (!ledger_.is_open(slot.description.pool))
    return;
  Supply& supply = supplies_.at(id);
  supply.packet_slot = slot.description.id;
  supply.packet_bytes = first_size;
}

Growth Allocator::plan_growth(SupplyId id, uint64_t size) {
  Supply& supply = supplies_.at(id);
  supply.largest_slot = std::max(supply.largest_slot, size);
  if (supply.bytes + size > supply.most_bytes)
    close_pools(supply, "it is full");
  if (supply.pools.empty())
    supply.most_bytes = most_bytes_for(supply.largest_slot);

  Growth growth;
  growth.supply_ = id;
  growth.device_ = supply.device;
  growth.plan_ = {.slot_size = size,
                  .bytes_in_use = supply.bytes,
                  .most_bytes = supply.most_bytes,
                  .type = wanted_type_,
                  .prefers_read_only = prefers_read_only_};
  const auto roomy = std::ranges::find_if(
      supply.pools, [&](PoolId pool) { return store_.pool(pool)->memory->has_room(size); });
  growth.is_in_new_pool_ = roomy == supply.pools.end();
  if (!growth.is_in_new_pool_)
    growth.pool_ = store_.pool(*roomy);
  return growth;
}

void Allocator::commit(const Growth& growth) {
  Supply& supply = supplies_.at(growth.supply_);
  const PoolId pool = growth.pool_->description.id;
  const uint64_t size = growth.plan_.slot_size;
  if (growth.is_in_new_pool_ ? growth.plan_.prefers_read_only != prefers_read_only_
                             : !ledger_.is_open(pool))
    return;
  const ExportedSlot& slot = store_.add_slot(growth.pool_, size, growth.allocation_);
  if (growth.is_in_new_pool_) {
    ledger_.add_pool(pool, supply.pools.empty() ? pool : supply.pools.front());
    supply.pools.push_back(pool);
    const wire::Pool& made = growth.pool_->description;
    const bool is_on_gpu = made.location.backend == Backend::cuda;
    newest_type_ = is_on_gpu ? made.kind : newest_type_;
    CUDAIPC_LOG(log_, info, "opened pool ", pool, " in ", name_of(made.location.backend), " memory",
                is_on_gpu ? cat(", of type ", name_of(made.kind)) : "");
  }
  ledger_.add_slot(pool, slot.description.id, size);
  supply.bytes += size;
  supply.newest_slot = size;
  CUDAIPC_LOG(log_, debug, "added slot ", slot.description.id, " of ", size, " bytes to pool ",
              pool);
}

bool Allocator::may_adopt(const ForeignPool& pool) const {
  // Half of the pools that a consumer can know are left for our own.
  return !pool.leases.empty() && pool.leases.size() < wire::max_leases &&
         (adoptions_.contains(&pool) || adoptions_.size() < wire::max_pools / 2);
}

[[gnu::hot]] SlotId Allocator::adopt(const ForeignPool& pool, const wire::Slot& slot,
                                     const std::weak_ptr<ForeignPool::Follower>& follower) {
  auto found = adoptions_.find(&pool);
  const bool is_new = found == adoptions_.end();
  if (!is_new) {
    if (const auto known = found->second.slots.find(slot.id); known != found->second.slots.end())
      return known->second;
  }
  const auto stored = is_new ? Store::stand_in_for(pool) : store_.pool(found->second.pool);
  const PoolId id = stored->description.id;
  const SlotId ours =
      store_.add_slot(stored, slot.size, {nullptr, slot.export_data}, slot.first_id())
          .description.id;
  if (is_new) {
    pool.add_follower(follower);
    ledger_.add_foreign_pool(id);
    found = adoptions_.emplace(&pool, Adoption{id}).first;
    CUDAIPC_LOG(log_, info, "forwarding pool ", pool.description.id, " as pool ", id);
  }
  ledger_.add_slot(id, ours, slot.size);
  found->second.slots.emplace(slot.id, ours);
  return ours;
}

void Allocator::disown(const ForeignPool& pool) {
  if (const auto adoption = adoptions_.extract(&pool)) {
    ledger_.close_pool(adoption.mapped().pool);
    is_unsettled_ = true;
  }
}

void Allocator::prefer_read_only() {
  if (std::exchange(prefers_read_only_, true))
    return;
  for (auto& [id, supply] : supplies_) {
    if (!supply.pools.empty() &&
        store_.pool(supply.pools.front())->description.is_writable_by_default())
      close_pools(supply, "a consumer wants read-only memory");
  }
}

void Allocator::trim() {
  for (auto& [id, supply] : supplies_) {
    uint64_t idle = 0;
    for (const PoolId pool : supply.pools)
      idle += ledger_.free_bytes(pool);
    // Two slots are the least that a stream works with.
    if (idle >= 2 * supply.newest_slot + pool_step)
      close_pools(supply, "much of it is idle");
  }
}

void Allocator::close_all() {
  for (auto& [id, supply] : supplies_)
    close_pools(supply, "the producer has stopped");
  while (!adoptions_.empty())
    disown(*adoptions_.begin()->first);
}

void Allocator::close_pools(Supply& supply, const char* why) {
  for (const PoolId pool : std::exchange(supply.pools, {})) {
    CUDAIPC_LOG(log_, info, "closed pool ", pool, ", since ", why);
    ledger_.close_pool(pool);
    is_unsettled_ = true;
  }
  supply.bytes = 0;
  supply.packet_slot = wire::no_slot;
}

Allocator::Settlement Allocator::settle() {
  Ledger::Settlement settled = ledger_.settle();
  Settlement settlement{std::move(settled.retirements), {}};
  settlement.dead.reserve(settled.dead.size());
  for (const PoolId pool : settled.dead) {
    CUDAIPC_LOG(log_, info, "destroying pool ", pool);
    settlement.dead.push_back(store_.remove(pool));
  }
  is_unsettled_ = false;
  return settlement;
}

uint64_t slot_size_for(uint64_t payload_size) {
  wire::check_frame_size(payload_size);
  if (payload_size <= wire::mebibyte)
    return std::bit_ceil(std::max<uint64_t>(payload_size, 4096));
  return round_up(payload_size, std::bit_floor(payload_size) / 4);
}

}  // namespace cudaipc
