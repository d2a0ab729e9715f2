// SPDX-License-Identifier: LGPL-2.1-or-later
#include "producer/leases.h"

#include <fcntl.h>

#include <array>

namespace cudaipc {
namespace {

// What a peer writes into the pipe is never read, and wakes nobody.
bool has_ended(const Fd& watched) {
  pollfd end{watched.get(), 0, 0};
  return poll(&end, 1, 0) > 0;
}

}  // namespace

LeasePipe LeasePipe::make() {
  std::array<int, 2> ends{-1, -1};
  if (pipe2(ends.data(), O_CLOEXEC) < 0)
    return {};
  Fd watched(ends[0]);
  Fd given(ends[1]);
  if (takes_from_the_reserve(given))
    return {};
  return {std::make_shared<Fd>(std::move(watched)), std::make_shared<Fd>(std::move(given))};
}

void Leases::add(Lessee lessee) {
  if (!lessee.watched || !slots_.ledger().knows_pools(lessee.id) || has_ended(*lessee.watched))
    return end_holds(lessee);
  CUDAIPC_LOG(log_, info, "consumer ", lessee.id, " has closed, and its ",
              slots_.ledger().holds(lessee.id), " frames stay held until its lease ends");
  running_.push_back(std::move(lessee));
}

void Leases::check() {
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

void Leases::end_holds(const Lessee& lessee) {
  slots_.ledger().remove_consumer(lessee.id);
  slots_.unsettle();
  slots_.trim();
}

}  // namespace cudaipc
