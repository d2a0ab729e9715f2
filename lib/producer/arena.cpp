// SPDX-License-Identifier: LGPL-2.1-or-later
#include "producer/arena.h"

#include <thread>

#include "producer/core.h"

namespace cudaipc {
namespace {

using namespace std::chrono_literals;
using Lock = ProducerCore::Lock;

// Reading is skipped while slots are plentiful, but not for so long that a consumer's request for a
// key frame would miss the next frame.
constexpr Duration longest_unread = 2ms;
// Memory may also come free outside this producer, which nothing would announce.
constexpr Duration out_of_memory_retry = 5ms;
// A writer may keep earlier frames until it has written the next, and needs a spare for each. Loans
// beyond this many are taken to be in a queue, from which they come back by themselves.
constexpr size_t max_kept_loans = 2;
// A writer that drops frames faster than the GPU makes them would otherwise grow the pool for ever.
constexpr int max_dropped_loans = 2;
constexpr Duration dropped_loan_retry = 200us;

}  // namespace

Arena::Arena(std::shared_ptr<ProducerCore> core, std::shared_ptr<Device> device, Use use)
    : core_(std::move(core)), device_(std::move(device)), use_(use) {
  const Lock lock(*core_);
  supply_ = core_->slots.add_supply(device_);
}

Arena::~Arena() {
  const Lock lock(*core_);
  core_->slots.remove_supply(supply_);
}

void Arena::fail(const Error& error) {
  const Lock lock(*core_);
  core_->fail(error);
}

[[gnu::hot]] Loan Arena::acquire(uint64_t size, Spare spare, const GiveUp& give_up) {
  wire::check_frame_size(size);
  for (;;) {
    {
      const Lock lock(*core_);
      const bool had_enough = has_enough_slots(size, spare);
      if (had_enough && Clock::now() - core_->clients.last_read() <= longest_unread)
        return lend(size, false);
      core_->clients.read_all();
      if (has_enough_slots(size, spare))
        return lend(size, false);
    }
    if (core_->dropped_loans >= max_dropped_loans) {
      if (give_up())
        return {};
      std::this_thread::sleep_for(dropped_loan_retry);
      continue;
    }
    const std::optional<Error> lack = grow(size, spare);
    if (!lack)
      continue;
    {
      const Lock lock(*core_);
      if (core_->output.shorten_history())
        continue;
      if (core_->slots.stock(supply_, size).free > 0)
        return lend(size, !has_enough_slots(size, spare));
      if (core_->output.state().newest) {
        core_->output.forget_newest();
        continue;
      }
      if (!is_worth_waiting()) {
        if (core_->slots.ledger().held_slots() > 0)
          return {};
        throw Error(*lack);
      }
    }
    if (give_up())
      return {};
    core_->upstreams.say_waiting();
    std::this_thread::sleep_for(out_of_memory_retry);
  }
}

Loan Arena::acquire_bytes(uint64_t size, Spare spare, const GiveUp& give_up) {
  if (size > wire::max_packet_payload)
    return acquire(slot_size_for(size), spare, give_up);

  const uint64_t room = round_up(std::max<uint64_t>(size, 1), wire::packet_alignment);
  {
    const Lock lock(*core_);
    if (const auto part = core_->slots.lend_packet(supply_, room)) {
      Loan loan(core_, *part->slot, part->start, room);
      loan.view_.is_packet = true;
      return loan;
    }
  }

  Loan loan = acquire(wire::packet_slot_size, spare, give_up);
  if (loan && !loan.view_.is_last) {
    const Lock lock(*core_);
    core_->slots.start_packets(supply_, *loan.slot_, room);
    loan.view_.size = room;
    loan.view_.is_packet = true;
  }
  return loan;
}

[[gnu::hot]] bool Arena::has_enough_slots(uint64_t size, Spare spare) const {
  const Allocator::Stock stock = core_->slots.stock(supply_, size, 2 + max_kept_loans);
  return stock.free > (spare == Spare::keep ? 1 + std::min(stock.loans, max_kept_loans) : 0);
}

[[gnu::hot]] Loan Arena::lend(uint64_t size, bool is_last) {
  shortage_.reset();
  Loan loan(core_, *core_->slots.lend(supply_, size), 0, size);
  loan.view_.is_last = is_last;
  return loan;
}

std::optional<Error> Arena::grow(uint64_t size, Spare spare) try {
  const std::lock_guard one_at_a_time(growth_mutex_);
  Growth growth;  // It may hold the last reference to a pool, so it outlives the locks below.
  {
    const Lock lock(*core_);
    if (has_enough_slots(size, spare))
      return std::nullopt;
    growth = core_->slots.plan_growth(supply_, size);
  }
  growth.allocate();
  const Lock lock(*core_);
  core_->slots.commit(growth);
  return std::nullopt;
} catch (const Error& error) {
  if (error.code() != Errc::no_memory)
    throw;
  return error;
}

// The wait for memory starts again whenever this changes.
uint64_t Arena::progress() const {
  return core_->sessions.signs_of_life + core_->interruptions;
}

// Once it is not, the consumers that were holding the memory up are taken for stalled.
bool Arena::is_worth_waiting() {
  const Time now = Clock::now();
  if (!shortage_ || shortage_->progress != progress()) {
    shortage_ = {now, progress()};
    CUDAIPC_LOG(core_->notifier.log(), debug, "there is no memory for another slot");
  }
  const bool loans_return = use_ == Use::frames || !core_->output.gates().are_open() ||
                            !core_->output.download_gates().are_open();
  const bool is_held_up = core_->clients.count(&ClientSession::holds_up_memory) > 0;
  const Duration patience = is_held_up ? core_->sessions.patience() : core_->sessions.stall_timeout;
  if ((is_held_up || (loans_return && core_->slots.stock(supply_, 0).loans > 0)) &&
      now < deadline_after(patience, shortage_->since))
    return true;
  shortage_.reset();
  for (const SharedSession& session : core_->clients) {
    if (session->holds_up_memory() && !session->transport().is_gated())
      session->stall();
  }
  return false;
}

}  // namespace cudaipc
