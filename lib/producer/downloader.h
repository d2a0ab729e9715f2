// SPDX-License-Identifier: LGPL-2.1-or-later
// Copies a frame to host memory, once for all the consumers that cannot use its GPU.
//
// The other consumers have the frame by then. The copy has gates and a fence thread of its own, so
// neither they nor the publisher wait for it.

#pragma once

#include "producer/arena.h"
#include "producer/forwarded_holds.h"
#include "producer/outgoing.h"

namespace cudaipc {

// Thread-safe. Call it with no lock held.
class Downloader {
 public:
  struct Job {
    wire::Frame frame;  // With its sequence.
    Sources sources;
    Garbage keepers;  // Of the sources.
    Completion written;
    bool has_uploaders = false;
  };

  explicit Downloader(std::shared_ptr<ProducerCore> core) : core_(std::move(core)) {}

  // Sends the frame to the consumers that await it, or counts it as a drop for them. If memory is
  // short, it waits for that until give_up() says no.
  void serve(Job job, const Arena::GiveUp& give_up);

  bool has_memory() const { return has_memory_; }
  void free_memory();

 private:
  std::optional<std::vector<Copy>> find_slots(Job& job, Device& gpu, bool& is_last_slot,
                                              const Arena::GiveUp& give_up);
  Loan lend(uint64_t size, bool is_picture, Device& gpu, const Arena::GiveUp& give_up);

  const std::shared_ptr<ProducerCore> core_;
  std::atomic<bool> has_memory_{false};
  std::atomic<bool> has_warned_{false};

  // Guards what follows, and the slots' attachments. No lock of ours is taken under it.
  std::mutex mutex_;
  std::array<std::shared_ptr<Arena>, 2> arenas_;  // For other bytes, and for pictures.
  uint64_t picture_size_ = 0;
};

}  // namespace cudaipc
