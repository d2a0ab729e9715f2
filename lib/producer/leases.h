// SPDX-License-Identifier: LGPL-2.1-or-later
// A consumer may have forwarded the frames that it holds. So once it has closed, its holds last
// until every copy of its lease is closed too.

#pragma once

#include <poll.h>

#include <list>

#include "slots/allocator.h"

namespace cudaipc {

// The two ends of a pipe.
struct LeasePipe {
  // Both are empty if descriptors are short. The consumer then copies what it would forward.
  static LeasePipe make();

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
  void add(Lessee lessee);
  // Ends the holds of those whose leases have ended. That costs a system call for each.
  void check();

  const std::list<Lessee>& running() const { return running_; }

 private:
  void end_holds(const Lessee& lessee);

  Allocator& slots_;
  const Log& log_;
  std::list<Lessee> running_;
};

}  // namespace cudaipc
