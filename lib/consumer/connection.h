// SPDX-License-Identifier: LGPL-2.1-or-later
// A consumer's record of one producer: its pools, its slots, and the frames held. It checks each
// message against what came before.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <unordered_map>

#include "memory/device.h"
#include "slots/window_use.h"
#include "transport/transport.h"

namespace cudaipc {

struct RemotePool;

struct RemoteSlot {
  wire::Slot description;
  RemotePool* pool = nullptr;
  Pointer data = nullptr;
  std::shared_ptr<void> attachment;
};

// Nothing is imported until a frame is used, so dropped frames cost no driver call, and the user
// chooses the context. `fd`, `import`, and a slot's `data` and `attachment` belong to whoever holds
// a frame of the pool on the receiving thread; the rest is under the consumer's mutex.
struct RemotePool {
  wire::Pool description;
  Fd fd;
  std::unique_ptr<ImportedPool> import;
  std::deque<RemoteSlot> slots;  // After `import`, since attachments may refer to it.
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
};

// Not thread-safe.
class Connection {
 public:
  Connection(Transport to_producer, uint64_t serial, uint32_t requested_window)
      : transport(std::move(to_producer)), serial_(serial), requested_window_(requested_window) {}

  // Each throws Errc::protocol if the message does not fit.
  void accept(const wire::Welcome& welcome);
  void accept(const wire::Pool& pool, Fd fd);
  void accept(const wire::Slot& slot);
  void accept(wire::Stream stream);
  Hold accept(wire::Frame& frame);
  void accept(const wire::Retire& retire);

  // The producer has published up to `sequence`. Returns how many of those are news.
  uint64_t advance_to(wire::Sequence sequence);

  // Ends the hold here. Telling the producer is the caller's business.
  void drop(const Hold& hold);
  bool has_unused_pool() const;
  // Hands over the retired pools without holds, to be destroyed when no lock is held.
  std::vector<std::unique_ptr<RemotePool>> take_unused_pools();
  // The producer will say no more, so every pool counts as retired.
  void stop_listening();

  uint64_t serial() const { return serial_; }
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
  WindowUse lent;  // Holds that the user has received and not yet released.
  wire::Sequence last_delivered = 0;
  bool ended = false;

 private:
  uint64_t serial_;
  uint32_t requested_window_;
  bool welcomed_ = false;
  bool listening_ = true;
  int64_t clock_offset_ = 0;
  wire::Sequence last_sequence_ = 0;
  WindowUse held_;
  std::shared_ptr<const wire::Stream> stream_;
  std::map<wire::PoolId, std::unique_ptr<RemotePool>> pools_;
  std::unordered_map<wire::SlotId, RemoteSlot*> slots_;
};

}  // namespace cudaipc
