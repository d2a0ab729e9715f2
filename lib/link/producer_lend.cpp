// SPDX-License-Identifier: LGPL-2.1-or-later
// Lending slots to the producer's writer.

#include <algorithm>

#include "link/producer_core.h"

namespace cudaipc {
namespace {

using namespace std::chrono_literals;

// Reading is skipped while slots are plentiful, but not for so long that a consumer's request for a
// key frame would miss the next frame.
constexpr Duration longest_unread = 2ms;
constexpr Duration out_of_memory_retry = 5ms;
// A writer may keep earlier frames until it has written the next, and needs a spare for each. Loans
// beyond this many are taken to be in a queue, from which they come back by themselves.
constexpr size_t max_kept_loans = 2;

}  // namespace

Loan& Loan::operator=(Loan other) noexcept {
  std::swap(core_, other.core_);
  std::swap(slot_, other.slot_);
  std::swap(start_, other.start_);
  std::swap(size_, other.size_);
  std::swap(is_packet_, other.is_packet_);
  std::swap(is_last_, other.is_last_);
  return *this;
}

Loan::~Loan() {
  if (core_)
    core_->give_back(slot_->description.id);
}

Arena::Arena(std::shared_ptr<ProducerCore> core, std::shared_ptr<Device> device)
    : core_(std::move(core)), supply_{.device = std::move(device)} {}

Arena::~Arena() {
  core_->close(supply_);
}

void Arena::fail(const Error& error) {
  core_->fail(error);
}

Loan Arena::acquire(uint64_t size, Spare spare, const std::function<bool()>& give_up) {
  wire::check_frame_size(size);
  return core_->acquire(supply_, size, spare, give_up);
}

Loan Arena::acquire_bytes(uint64_t size, Spare spare, const std::function<bool()>& give_up) {
  if (size > wire::max_packet_payload || !core_->may_share_slots())
    return acquire(slot_size_for(size), spare, give_up);
  return core_->acquire_packet(supply_, size, spare, give_up);
}

bool ProducerCore::may_share_slots() {
  const Lock lock(*this);
  return count_clients([](const Client& c) { return c.is_joined() && !c.takes_packets; }) == 0;
}

// A packet goes behind the others for as long as one of them is in use.
Loan ProducerCore::acquire_packet(Store::Supply& supply, uint64_t size, Arena::Spare spare,
                                  const std::function<bool()>& give_up) {
  const uint64_t room = wire::round_up(std::max<uint64_t>(size, 1), wire::packet_alignment);
  Loan loan;
  {
    const Lock lock(*this);
    if (supply.packet_slot != wire::no_slot && ledger_.is_open(supply.packet_pool) &&
        !ledger_.is_free(supply.packet_slot) &&
        supply.packet_bytes + room <= wire::packet_slot_size) {
      ledger_.lend_again(supply.packet_slot);
      loan.core_ = shared_from_this();
      loan.slot_ = &store_.slot(supply.packet_slot);
      loan.start_ = std::exchange(supply.packet_bytes, supply.packet_bytes + room);
    }
  }
  if (!loan) {
    loan = acquire(supply, wire::packet_slot_size, spare, give_up);
    if (!loan || loan.is_last_)
      return loan;
    const Lock lock(*this);
    supply.packet_pool = loan.slot_->description.pool;
    supply.packet_slot = loan.slot_->description.id;
    supply.packet_bytes = room;
  }
  loan.size_ = room;
  loan.is_packet_ = true;
  return loan;
}

Loan ProducerCore::acquire(Store::Supply& supply, uint64_t size, Arena::Spare spare,
                           const std::function<bool()>& give_up) {
  const Time start = Clock::now();
  for (;;) {
    std::optional<Error> shortage;
    {
      const Lock lock(*this);
      const size_t loans = ledger_.is_open(supply.pool) ? ledger_.loans(supply.pool) : 0;
      const size_t wanted = spare == Arena::Spare::keep ? 2 + std::min(loans, max_kept_loans) : 1;
      size_t free = ledger_.free_slots(supply.pool, size);
      if (free < wanted || start - last_read_ > longest_unread) {
        read_all();
        free = ledger_.free_slots(supply.pool, size);
      }
      try {
        for (; free < wanted; free = ledger_.free_slots(supply.pool, size)) {
          ledger_is_unsettled_ = true;
          store_.grow(supply, size);
        }
      } catch (const Error& error) {
        if (error.code() != Errc::no_memory)
          throw;
        shortage = error;
      }

      if (const std::optional<SlotId> slot = ledger_.lend(supply.pool, size)) {
        Loan loan;
        loan.core_ = shared_from_this();
        loan.slot_ = &store_.slot(*slot);
        loan.size_ = size;
        loan.is_last_ = shortage.has_value();
        if (*slot == supply.packet_slot)
          supply.packet_slot = wire::no_slot;
        short_since_.reset();
        return loan;
      }
      short_since_ = short_since_.value_or(start);
      if (!slot_may_return(supply) ||
          Clock::now() >= deadline_after(stall_timeout_, *short_since_)) {
        short_since_.reset();
        for (const SharedClient& client : clients_) {
          if (holds_up_memory(*client))
            stall(*client);
        }
        if (ledger_.held_slots() > 0)
          return {};
        throw Error(Errc::no_memory, shortage ? shortage->what() : "out of memory for frames");
      }
    }
    // Memory may also come free outside this producer, which nothing would announce.
    if (give_up())
      return {};
    std::this_thread::sleep_for(out_of_memory_retry);
  }
}

bool ProducerCore::slot_may_return(const Store::Supply& supply) {
  return (ledger_.is_open(supply.pool) && ledger_.loans(supply.pool) > 0) ||
         std::ranges::any_of(clients_,
                             [this](const SharedClient& c) { return holds_up_memory(*c); });
}

bool ProducerCore::holds_up_memory(const Client& client) const {
  return client.is_waited_for() && ledger_.holds(client.status.id) > 0;
}

void ProducerCore::give_back(SlotId slot) {
  const Lock lock(*this);
  ledger_.give_back(slot);
  ledger_is_unsettled_ |= !ledger_.is_open(store_.slot(slot).description.pool);
}

void ProducerCore::close(const Store::Supply& supply) {
  const Lock lock(*this);
  ledger_.close_pool(supply.pool);
  ledger_is_unsettled_ = true;
}

}  // namespace cudaipc
