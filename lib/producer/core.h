// SPDX-License-Identifier: LGPL-2.1-or-later
// A producer's parts, and the mutex that guards them. A Producer, its service thread, its arenas
// and its loans share this, and it lives as long as the last of them. That is how a pool outlives
// its sink.
#pragma once

#include <atomic>

#include "os/link_mutex.h"
#include "producer/listener.h"
#include "producer/options.h"
#include "producer/output.h"
#include "producer/upstreams.h"

namespace cudaipc {

class ProducerCore final : public ForeignPool::Follower {
 public:
  // Holds the mutex. On leaving it settles the parts, and destroys their garbage after unlocking.
  class Lock {
   public:
    explicit Lock(ProducerCore& core) : core_(core) { lock(); }
    Lock(const Lock&) = delete;
    ~Lock() { unlock(); }
    // Sleeps with the mutex unlocked.
    void wait_for(std::span<pollfd> fds, Time deadline);
    template <class Call>
    void unlocked(const Call& call) {
      const Unlocked unlocked(*this);
      call();
    }

   private:
    friend class Unlocked<Lock>;
    void lock() { core_.mutex_.lock(); }
    void unlock();
    ProducerCore& core_;
  };

  explicit ProducerCore(ProducerOptions options);

  // These need a Lock.
  void fail(const Error& error);
  // Takes connections at this address from now on, or throws.
  void listen_at(const Address& address);
  // Tells the consumers of a change in `sessions.terms` or in `admission`, and refuses those that
  // it excludes.
  void update_terms();
  // The same, and it reports the error. The frames that wait behind gates are never announced.
  void fail_on_fence(const Error& error) noexcept;
  void throw_if_failed() const {
    if (failure)
      throw Error(*failure);
  }
  wire::Status status() const;

  // Whether any consumer may still hold a frame.
  bool has_holders() const;

  // These may be used with no lock.
  void pool_has_gone(const ForeignPool& pool) override;
  void count_copy(const char* why);
  const bool keeps_frames;
  const std::optional<uint32_t> min_clients;
  Upstreams upstreams;
  std::atomic<uint64_t> copied{0};
  std::atomic<bool> listener_is_polled{false};
  std::atomic<int> dropped_loans{0};  // Whose GPU work is still pending.
  // Each callback keeps the core alive. The polling covers a short kernel, and the GPU's switch
  // from a consumer's process to ours.
  FenceQueue fences{std::chrono::microseconds(400)};
  FenceQueue download_fences{std::chrono::microseconds(400)};

  // A Lock guards all that follows.
  ProducerNotifier notifier;
  AdmissionPolicy admission;
  Allocator slots;
  SessionContext sessions;
  ClientList clients;
  Output output;
  std::unique_ptr<Listener> listener;  // Empty once the producer has stopped or failed.
  std::optional<Error> failure;
  bool is_suspended = false;
  uint64_t interruptions = 0;

 private:
  void answer(ClientSession& session, const wire::Hello& hello);
  bool note_failure(const Error& error);
  bool is_settled() const;
  struct Remains {
    std::vector<std::shared_ptr<StoredPool>> dead_pools;
    Garbage garbage;
    std::vector<wire::Event> events_for_upstream;
  };
  Remains settle() noexcept;

  // The lock order is: an element's own mutex, the downloader's, an arena's growth mutex, this one,
  // and last those of the fence queues and of whatever the observer and the log use. Nothing blocks
  // under this one, and no memory is allocated from or returned to a device.
  LinkMutex mutex_;
};

}  // namespace cudaipc
