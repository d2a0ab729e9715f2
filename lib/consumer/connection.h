// SPDX-License-Identifier: LGPL-2.1-or-later
// A consumer's record of one producer: its pools, its slots, and the frames held. It checks each
// message against what came before.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <unordered_map>

#include "memory/device.h"
#include "slots/foreign.h"
#include "slots/window_use.h"
#include "transport/transport.h"

namespace cudaipc {

struct RemotePool;

struct RemoteSlot {
  wire::Slot description;
  RemotePool* pool = nullptr;
  Pointer data = nullptr;
  // For a user on another GPU than the slot: what stands in for it on each, and what pins it.
  std::map<Uuid, std::shared_ptr<uint8_t>> twins;
  std::shared_ptr<void> pin;
  std::shared_ptr<void> attachment;
};

// Nothing is imported until a frame is used, so dropped frames cost no driver call, and the user
// chooses the context. `device`, `import`, and all of a slot but its first two fields belong to
// whoever holds a frame of the pool on the receiving thread; the rest is under the consumer's
// mutex.
struct RemotePool : ForeignPool {
  std::shared_ptr<Device> device;
  std::unique_ptr<ImportedPool> import;
  std::deque<RemoteSlot> slots;  // After `import`, since attachments may refer to it.
  // The earlier hops' leases, if the last hop gave none and so the pool cannot be forwarded.
  std::vector<SharedFd> other_leases;
  size_t holds = 0;
  bool retired = false;
};

class Connection;

// One frame that the producer must not reuse yet.
struct Hold {
  Connection* connection = nullptr;
  wire::Sequence sequence = 0;
  RemoteSlot* slot = nullptr;           // Null for an empty frame.
  wire::SlotId shared = wire::no_slot;  // See shared_place().
  std::vector<RemoteSlot*> tensors;
  bool is_on_gpu = false;    // Some part of it.
  bool is_rerouted = false;  // It has been downloaded, or is to be copied from its GPU.
  Time arrived;
};

// Not thread-safe.
class Connection {
 public:
  Connection(Transport to_producer, uint64_t serial, uint32_t requested_window)
      : transport(std::move(to_producer)), serial_(serial), requested_window_(requested_window) {}

  // Each throws Errc::protocol if the message does not fit.
  void accept(const wire::Welcome& welcome, Fd ring);
  void accept(const wire::Pool& pool, Fd fd);
  void accept(const wire::Lease& lease, Fd fd);
  void accept(const wire::Slot& slot);
  void accept(wire::Stream stream);
  Hold accept(wire::Frame& frame);
  void accept(const wire::Retire& retire);
  void accept(const wire::LeftOut& more);

  // The producer has published up to `sequence`. Returns how many of those are news.
  uint64_t advance_to(wire::Sequence sequence);

  // Ends the hold here. Telling the producer is the caller's business.
  void drop(const Hold& hold);
  bool has_unused_pool() const;
  // Hands over the retired pools without holds, to be destroyed when no lock is held.
  std::vector<std::unique_ptr<RemotePool>> take_unused_pools();
  // The producer will say no more, so every pool counts as retired.
  void stop_listening();

  // The user has received, or released, the frame of this hold.
  void lend(const Hold& hold);
  void take_back(const Hold& hold);
  const WindowUse& lent() const { return lent_; }
  const std::atomic<size_t>& lent_places() const { return lent_places_; }

  bool has_had_forwarded_pool() const { return has_had_forwarded_pool_; }
  uint64_t serial() const { return serial_; }
  wire::Sequence last_sequence() const { return last_sequence_; }
  bool is_welcomed() const { return welcomed_; }
  bool is_listening() const { return listening_; }
  const std::shared_ptr<const wire::Stream>& stream() const { return stream_; }
  uint32_t window() const { return wire::window_for(requested_window_, stream_.get()); }
  size_t holds() const { return held_.frames(); }
  bool window_is_full() const { return held_.places() >= window(); }
  uint64_t pool_bytes() const;
  // What to add to a time on the producer's CLOCK_MONOTONIC to get ours.
  int64_t clock_offset() const { return clock_offset_; }

  Transport transport;
  wire::Decoder<wire::ToConsumer> decoder;
  wire::LeftOut left_out;   // Since the last frame.
  size_t forwarded = 0;     // Lent frames that a producer of this process has been given.
  size_t most_kept = 0;     // Lent at once, and not forwarded.
  size_t frames_kept = 0;   // As the producer was last told; see wire::Keeping.
  wire::Tally fence_waits;  // That the producer has not been told of.
  // Set by the welcome, so the holder of a frame may read it with no lock.
  std::shared_ptr<const wire::Upstream> upstream;
  wire::Sequence last_delivered = 0;
  bool ended = false;
  std::optional<Location> question;  // Until it is answered.
  Location gpu{Backend::cuda};       // That it last asked about.
  Route route = Route::in_place;
  wire::Sequence asked_after = 0;  // The frames up to here are not those that `route` is about.

 private:
  RemoteSlot& slot_for(wire::SlotId id, uint64_t end);

  uint64_t serial_;
  uint32_t requested_window_;
  bool welcomed_ = false;
  bool listening_ = true;
  bool has_had_forwarded_pool_ = false;
  int64_t clock_offset_ = 0;
  wire::Sequence last_sequence_ = 0;
  SharedFd lease_;
  WindowUse held_;
  WindowUse lent_;
  std::atomic<size_t> lent_places_{0};  // For producers, which do not take the consumer's mutex.
  std::shared_ptr<const wire::Stream> stream_;
  std::map<wire::PoolId, std::unique_ptr<RemotePool>> pools_;
  std::unordered_map<wire::SlotId, RemoteSlot*> slots_;
};

}  // namespace cudaipc
