// SPDX-License-Identifier: LGPL-2.1-or-later
// A consumer may have forwarded the frames that it holds. So once it has closed, its holds last
// until every copy of its lease is closed too.

#pragma once

#include <poll.h>

#include <fcntl.h>
#include <array>
#include <list>

#include "slots/allocator.h"

namespace cudaipc {

// The two ends of a pipe.
struct LeasePipe {
  // Both are empty if descriptors are short. The consumer then copies what it would forward.
  static LeasePipe make() {
    std::array<int, 2> ends{-1, -1};
    if (pipe2(ends.data(), O_CLOEXEC) < 0)
      return {};
    Fd watched(ends[0]);
    Fd given(ends[1]);
    if (takes_from_the_reserve(given))
      return {};
    return {std::make_shared<Fd>(std::move(watched)), std::make_shared<Fd>(std::move(given))};
  }

  SharedFd watched;
  SharedFd given;
};

// Not thread-safe, and never blocks.
class Leases {
 public:
  // A consumer that has closed.
  struct Lessee {
    ConsumerId id = 0;
    SharedFd watched;  // Null if it had no lease.
  };

  Leases(Allocator& slots, const Log& log) : slots_(slots), log_(log) {}

  // Ends its holds, now or once its lease has ended.
  void add(Lessee lessee) {
    if (!lessee.watched || !slots_.ledger().knows_pools(lessee.id) || has_ended(*lessee.watched))
      return end_holds(lessee);
    CUDAIPC_LOG(log_, info, "consumer ", lessee.id, " has closed, and its ",
                slots_.ledger().holds(lessee.id), " frames stay held until its lease ends");
    running_.push_back(std::move(lessee));
  }

  // Ends the holds of those whose leases have ended. That costs a system call for each.
  void check() {
    for (auto lessee = running_.begin(); lessee != running_.end();) {
      if (!has_ended(*lessee->watched)) {
        ++lessee;
        continue;
      }
      CUDAIPC_LOG(log_, info, "the lease of consumer ", lessee->id, " has ended");
      end_holds(*lessee);
      lessee = running_.erase(lessee);
    }
  }

  const std::list<Lessee>& running() const { return running_; }

 private:
  // What a peer writes into the pipe is never read, and wakes nobody.
  static bool has_ended(const Fd& watched) {
    pollfd end{watched.get(), 0, 0};
    return poll(&end, 1, 0) > 0;
  }

  void end_holds(const Lessee& lessee) {
    slots_.ledger().remove_consumer(lessee.id);
    slots_.unsettle();
    slots_.trim();
  }

  Allocator& slots_;
  const Log& log_;
  std::list<Lessee> running_;
};

}  // namespace cudaipc
