// SPDX-License-Identifier: LGPL-2.1-or-later
// The recent events of one Receiver, for the stages that pass them on.
#pragma once

#include <atomic>
#include <deque>
#include <mutex>
#include <set>

#include "stream/lineage.h"
#include "stream/progress.h"

namespace cudaipc {

// Thread-safe. No lock is taken under its own.
class Feed {
 public:
  struct Entry {
    uint64_t number;  // Counts the events, from 0.
    uint64_t frames;  // That came before it.
    SharedEvent event;
    std::shared_ptr<const StreamContext> context;  // From this event on.
  };

  class Listener {
   public:
    // Called on the receiving thread, with no lock held. It must not wait.
    virtual void note_event() noexcept = 0;

   protected:
    ~Listener() = default;
  };

  void add(Entry entry) {
    std::unique_lock lock(mutex_);
    bytes_ += entries_.emplace_back(std::move(entry)).event->payload.size();
    for (; entries_.size() > most_entries || bytes_ > most_bytes; entries_.pop_front())
      bytes_ -= entries_.front().event->payload.size();
    const auto listeners = listeners_;
    lock.unlock();
    for (const auto& listener : listeners) {
      if (const std::shared_ptr<Listener> alive = listener.lock())
        alive->note_event();
    }
  }

  // The event of that number, or else the oldest after it.
  std::optional<Entry> first_from(uint64_t number) const {
    const std::lock_guard lock(mutex_);
    const auto found = std::ranges::lower_bound(entries_, number, {}, &Entry::number);
    return found == entries_.end() ? std::nullopt : std::optional(*found);
  }

  void listen(std::weak_ptr<Listener> listener) {
    const std::lock_guard lock(mutex_);
    std::erase_if(listeners_, [](const auto& known) { return known.expired(); });
    listeners_.insert(std::move(listener));
  }

  std::atomic<bool> is_closed{false};  // Its Receiver has gone.
  const std::shared_ptr<Progress> progress = std::make_shared<Progress>();

 private:
  static constexpr size_t most_entries = 4096;
  static constexpr uint64_t most_bytes = 2 * wire::max_metadata_size;

  mutable std::mutex mutex_;
  std::deque<Entry> entries_;
  uint64_t bytes_ = 0;
  std::set<std::weak_ptr<Listener>, std::owner_less<>> listeners_;
};

}  // namespace cudaipc
