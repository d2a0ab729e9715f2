// SPDX-License-Identifier: LGPL-2.1-or-later
// Lends the slots of one stream to its writer, growing the pools and waiting for memory as needed.
#pragma once

#include <functional>
#include <mutex>

#include "os/clock.h"
#include "producer/loan.h"
#include "slots/allocator.h"

namespace cudaipc {

// Its pools are retired when it is destroyed. Any thread may use it, also after the producer has
// stopped.
class Arena {
 public:
  // With a spare, the next acquire() finds a slot whatever lossy consumers do with this one.
  enum class Spare { none, keep };
  using GiveUp = std::function<bool()>;

  // One frame may take several loans of a `side` arena, so a wait for those would be in vain.
  enum class Use { frames, side };

  Arena(std::shared_ptr<ProducerCore> core, std::shared_ptr<Device> device, Use use = Use::frames);
  Arena(const Arena&) = delete;
  ~Arena();

  Device& device() const { return *device_; }

  // Waits only for a slot that is about to come back, when memory has run out or the GPU is behind
  // with dropped loans. Returns no loan if give_up() says so meanwhile, or if the memory is all in
  // the hands of consumers that we do not wait for.
  Loan acquire(uint64_t size, Spare spare, const GiveUp& give_up);

  // The same for a payload whose size varies. Small ones share a slot, as packets.
  Loan acquire_bytes(uint64_t size, Spare spare, const GiveUp& give_up);

  // As Producer::fail(), for a writer that cannot go on.
  void fail(const Error& error);

 private:
  // A writer may give up and ask again, and its wait for memory then goes on.
  struct Shortage {
    Time since;
    uint64_t progress;  // See progress().
  };

  // These need the producer's mutex.
  bool has_enough_slots(uint64_t size, Spare spare) const;
  Loan lend(uint64_t size, bool is_last);
  bool is_worth_waiting();
  uint64_t progress() const;

  // Returns the error, if memory has run out.
  std::optional<Error> grow(uint64_t size, Spare spare);

  const std::shared_ptr<ProducerCore> core_;
  const std::shared_ptr<Device> device_;
  const Use use_;
  SupplyId supply_ = 0;
  std::optional<Shortage> shortage_;  // Guarded by the producer's mutex.
  // Lets one thread at a time grow the pools. It is taken before the producer's mutex.
  std::mutex growth_mutex_;
};

}  // namespace cudaipc
