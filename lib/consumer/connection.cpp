// SPDX-License-Identifier: LGPL-2.1-or-later
#include "consumer/connection.h"

#include <algorithm>

#include "os/clock.h"

namespace cudaipc {
namespace {

// Far more than a producer that keeps to the windows ever announces.
constexpr size_t max_slots = size_t{1} << 18U;

inline void require(bool condition, const char* otherwise) {
  if (!condition)
    throw Error(Errc::protocol, otherwise);
}

template <class Use>
void for_each_slot(const Hold& hold, const Use& use) {
  if (hold.slot)
    use(*hold.slot);
  for (RemoteSlot* slot : hold.tensors)
    use(*slot);
}

}  // namespace

void Connection::accept(const wire::Welcome& welcome, Fd ring) {
  constexpr int64_t far = INT64_MAX / 2;
  require(welcome.monotonic_epoch > -far && welcome.monotonic_epoch < far, "a clock out of range");
  transport.join(std::move(ring));
  welcomed_ = true;
  last_sequence_ = welcome.last_sequence;

  // Less than this is the error of the two readings, not a time namespace.
  constexpr int64_t noise = 1'000'000;
  const int64_t offset = welcome.monotonic_epoch - monotonic_epoch_ns();
  clock_offset_ = std::abs(offset) > noise ? std::clamp(offset, -far / 4, far / 4) : 0;
}

void Connection::accept(const wire::Pool& pool, Fd fd) {
  require(static_cast<bool>(fd), "a pool without its file descriptor");
  require(!pools_.contains(pool.id), "the same pool twice");
  require(pools_.size() < wire::max_pools, "too many pools");
  auto& added = pools_[pool.id] = std::make_unique<RemotePool>();
  added->description = pool;
  added->fd = std::make_shared<Fd>(std::move(fd));
  if (lease_)
    added->leases.push_back(lease_);
}

void Connection::accept(const wire::Lease& lease, Fd fd) {
  require(static_cast<bool>(fd), "a lease without its file descriptor");
  if (lease.pool == 0) {
    require(!lease_ && pools_.empty(), "a lease after a pool or another lease");
    lease_ = std::make_shared<Fd>(std::move(fd));
    return;
  }
  const auto found = pools_.find(lease.pool);
  require(found != pools_.end() && found->second->slots.empty(), "a lease that follows no pool");
  RemotePool& pool = *found->second;
  require(pool.leases.size() + pool.other_leases.size() < wire::max_leases, "too many leases");
  (lease_ ? pool.leases : pool.other_leases).push_back(std::make_shared<Fd>(std::move(fd)));
}

void Connection::accept(const wire::Slot& slot) {
  const auto pool = pools_.find(slot.pool);
  require(pool != pools_.end() && !pool->second->retired, "a slot in an unknown or retired pool");
  require(!slots_.contains(slot.id), "the same slot twice");
  require(slots_.size() < max_slots, "too many slots");
  pool->second->slots.push_back({.description = slot, .pool = pool->second.get()});
  slots_.emplace(slot.id, &pool->second->slots.back());
}

void Connection::accept(wire::Stream stream) {
  if (!stream_ || *stream_ != stream)
    stream_ = std::make_shared<const wire::Stream>(std::move(stream));
}

[[gnu::hot]] Hold Connection::accept(wire::Frame& frame) {
  require(stream_ != nullptr, "a frame before its stream");
  require(frame.sequence > last_sequence_, "a frame out of order");
  const wire::SlotId shared = shared_place(frame, requested_window_);
  require(held_.has_room(shared, window() + overdraft_), "more frames than the window");
  require(frame.slot != wire::no_slot || frame.size == 0, "a frame with bytes and no slot");

  Hold hold{
      .connection = this, .sequence = frame.sequence, .shared = shared, .arrived = Clock::now()};
  if (frame.slot != wire::no_slot) {
    hold.slot = &slot_for(frame.slot, frame.start + frame.size);
    const Location& location = hold.slot->pool->description.location;
    hold.is_on_gpu = location.backend == Backend::cuda;
    hold.is_rerouted = location != stream_->location;
    require(!hold.is_rerouted || (goes_by_host(route) && !hold.is_on_gpu),
            "a frame in other memory than its stream");
  }
  const Location* frames_gpu =
      stream_->location.backend == Backend::cuda ? &stream_->location : nullptr;
  for (const wire::Tensor& tensor : frame.tensors) {
    hold.tensors.push_back(
        &slot_for(tensor.slot, tensor.start + std::max<uint64_t>(tensor.size(), 1)));
    const Location& location = hold.tensors.back()->pool->description.location;
    if (location.backend == Backend::cuda) {
      frames_gpu = frames_gpu ? frames_gpu : &location;
      hold.is_on_gpu = true;
      require(location == *frames_gpu, "a frame on two GPUs");
    }
    require(!tensor.is_downloaded || goes_by_host(route), "a download that was not asked for");
    hold.is_rerouted |= tensor.is_downloaded;
  }
  if (frame.clock_time != wire::no_clock_time)
    frame.clock_time += clock_offset_;
  held_.add(shared);
  for_each_slot(hold, [](RemoteSlot& slot) { ++slot.pool->holds; });
  ended = false;
  return hold;
}

[[gnu::hot]] RemoteSlot& Connection::slot_for(wire::SlotId id, uint64_t end) {
  const auto found = slots_.find(id);
  require(found != slots_.end() && !found->second->pool->retired,
          "a frame in an unknown or retired slot");
  require(end <= found->second->description.size, "a frame that reaches beyond its slot");
  return *found->second;
}

void Connection::accept(const wire::LeftOut& more) {
  left_out = {left_out.frames + more.frames, left_out.is_a_gap || more.is_a_gap};
}

void Connection::accept(const wire::Retire& retire) {
  const auto pool = pools_.find(retire.pool);
  require(pool != pools_.end() && !pool->second->retired, "a retirement of an unknown pool");
  pool->second->retired = true;
  ++retired_pools_;
}

[[gnu::hot]] uint64_t Connection::advance_to(wire::Sequence sequence) {
  return sequence > last_sequence_ ? sequence - std::exchange(last_sequence_, sequence) : 0;
}

[[gnu::hot]] void Connection::release(std::span<const Hold> holds, wire::Release::Kind kind) {
  const Time now = Clock::now();
  release_.kind = kind;
  release_.sequences.clear();
  release_.held_ns = 0;
  release_.fence_waits = std::exchange(fence_waits, {});
  for (const Hold& hold : holds) {
    assert(hold.connection == this);
    release_.sequences.push_back(hold.sequence);
    release_.held_ns += static_cast<uint64_t>(Duration(now - hold.arrived).count());
    if (hold.is_passed_on)
      --passed_on_;
    else
      held_.remove(hold.shared);
    if (kind == wire::Release::Kind::passed_on)
      ++passed_on_;
    else
      for_each_slot(hold, [](RemoteSlot& slot) { --slot.pool->holds; });
  }
  transport.send(release_);
}

[[gnu::hot]] bool Connection::start_forwarding(const Hold& hold) {
  if (!forwarded_.has_room(hold.shared, wire::max_passed_on))
    return false;
  forwarded_.add(hold.shared);
  return true;
}

[[gnu::hot]] bool Connection::has_unused_pool() const {
  return retired_pools_ > 0 && std::ranges::any_of(pools_, [](const auto& pool) {
           return pool.second->retired && pool.second->holds == 0;
         });
}

std::vector<std::unique_ptr<RemotePool>> Connection::take_unused_pools() {
  std::vector<std::unique_ptr<RemotePool>> unused;
  // At once, so that a lack of memory cannot leave the pools half taken.
  unused.reserve(has_unused_pool() ? pools_.size() : 0);
  for (auto& [id, pool] : pools_) {
    if (!pool->retired || pool->holds > 0)
      continue;
    for (const RemoteSlot& slot : pool->slots)
      slots_.erase(slot.description.id);
    unused.push_back(std::move(pool));
  }
  std::erase_if(pools_, [](const auto& pool) { return !pool.second; });
  retired_pools_ -= unused.size();
  return unused;
}

void Connection::stop_listening() {
  listening_ = false;
  for (auto& [id, pool] : pools_)
    pool->retired = true;
  retired_pools_ = pools_.size();
}

uint64_t Connection::pool_bytes() const {
  uint64_t bytes = 0;
  for (const auto& [id, slot] : slots_)
    bytes += slot->description.size;
  return bytes;
}

}  // namespace cudaipc
