// SPDX-License-Identifier: LGPL-2.1-or-later
// Copies a frame to host memory, once for all the consumers that cannot use its GPU.
//
// The other consumers have the frame by then. The copy has gates and a fence thread of its own, so
// neither they nor the publisher wait for it.

#pragma once

#include "memory/host/host.h"
#include "producer/arena_cache.h"
#include "producer/outgoing.h"

namespace cudaipc {

// Thread-safe. Call it with no lock held.
class Downloader : public std::enable_shared_from_this<Downloader> {
 public:
  explicit Downloader(std::shared_ptr<ProducerCore> core) : core_(std::move(core)) {}

  // Sends the frame to the consumers that await it, or counts it as a drop for them. If memory is
  // short, it waits for that until give_up() says no.
  void serve(const std::shared_ptr<KeptFrame>& kept, const Arena::GiveUp& give_up);
  // The same for a frame of the past, if any consumer awaits one. It waits for nothing.
  void serve_kept();

  bool has_memory() const { return has_memory_; }
  void free_memory();

 private:
  struct Job {
    wire::Frame frame;  // As it is in host memory.
    std::vector<Copy> copies;
    Garbage keepers;
  };

  std::optional<Job> find_slots(const KeptFrame& kept, Device& gpu, const Arena::GiveUp& give_up);
  void warn(const Error& error);
  Loan lend(uint64_t size, bool is_picture, Device& gpu, const Arena::GiveUp& give_up);

  const std::shared_ptr<ProducerCore> core_;
  const std::shared_ptr<Device> host_ = host_device();
  std::atomic<bool> has_memory_{false};
  std::atomic<bool> has_warned_{false};

  // Guards what follows, and the slots' attachments. It is taken before the producer's mutex.
  std::mutex mutex_;
  std::array<ArenaCache, 2> arenas_;  // For other bytes, and for pictures.
};

}  // namespace cudaipc
