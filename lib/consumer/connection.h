// SPDX-License-Identifier: LGPL-2.1-or-later
// A consumer's record of one producer: its pools, its slots, and the frames held. It checks each
// message against what came before.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <span>
#include <unordered_map>

#include "consumer/hold.h"
#include "memory/device.h"
#include "slots/foreign.h"
#include "slots/upstream.h"
#include "slots/window_use.h"
#include "transport/transport.h"

namespace cudaipc {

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

// Not thread-safe.
class Connection {
 public:
  Connection(Transport to_producer, uint64_t serial, uint32_t requested_window,
             bool is_lossless = true, uint64_t results_wait_ns = 0)
      : transport(std::move(to_producer)),
        serial_(serial),
        requested_window_(requested_window),
        results_wait_ns_(results_wait_ns),
        overdraft_(is_lossless ? 0 : 1) {}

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

  // Ends the holds, which are all of this connection, or takes them out of the window. It tells the
  // producer.
  void release(std::span<const Hold> holds, wire::Release::Kind kind);
  // A producer of this process may take the frame as it is. False at the limit of those.
  bool start_forwarding(const Hold& hold);
  void end_forwarding(const Hold& hold) { forwarded_.remove(hold.shared); }
  bool has_unused_pool() const;
  // Hands over the retired pools without holds, to be destroyed when no lock is held.
  std::vector<std::unique_ptr<RemotePool>> take_unused_pools();
  // The producer will say no more, so every pool counts as retired.
  void stop_listening();

  // The user has received, or released, the frame of this hold.
  void lend(const Hold& hold) { lent_.add(hold.shared); }
  void take_back(const Hold& hold) { lent_.remove(hold.shared); }
  const WindowUse& lent() const { return lent_; }

  uint64_t serial() const { return serial_; }
  wire::Sequence last_sequence() const { return last_sequence_; }
  bool is_welcomed() const { return welcomed_; }
  bool is_listening() const { return listening_; }
  const std::shared_ptr<const wire::Stream>& stream() const { return stream_; }
  Duration results_wait() const {
    return wire::results_wait(results_wait_ns_, !terms || terms->is_live);
  }
  uint32_t window() const {
    return wire::window_for(requested_window_, stream_.get(), results_wait());
  }
  // Without the places for the frames that wait for results.
  uint32_t users_window() const { return wire::window_for(requested_window_, stream_.get()); }
  size_t holds() const { return held_.frames() + passed_on_; }
  size_t places_held() const { return held_.places(); }
  bool window_is_full() const { return held_.places() >= window(); }
  bool is_overdrawn() const { return overdraft_ > 0 && held_.places() == window() + overdraft_; }
  uint64_t pool_bytes() const;
  // What to add to a time on the producer's CLOCK_MONOTONIC to get ours.
  int64_t clock_offset() const { return clock_offset_; }

  Transport transport;
  wire::Decoder<wire::ToConsumer> decoder;
  wire::LeftOut left_out;   // Since the last frame.
  wire::Tally fence_waits;  // That the producer has not been told of.
  // Set by the welcome, so the holder of a frame may read it with no lock.
  std::shared_ptr<const Upstream> upstream;
  std::shared_ptr<const wire::Terms> terms;
  wire::Sequence last_delivered = 0;
  uint64_t earlier_gaps = 0;  // As that frame had them.
  bool ended = false;
  bool is_former = false;  // We have said goodbye, and keep it only for the frames that we hold.
  std::optional<Location> question;  // Until it is answered.
  Location gpu{Backend::cuda};       // That it last asked about.
  Route route = Route::in_place;
  wire::Sequence asked_after = 0;  // The frames up to here are not those that `route` is about.

 private:
  RemoteSlot& slot_for(wire::SlotId id, uint64_t end);

  uint64_t serial_;
  uint32_t requested_window_;
  uint64_t results_wait_ns_;
  // The last frame of a stream may come to a lossy consumer whose window is full.
  size_t overdraft_;
  bool welcomed_ = false;
  bool listening_ = true;
  int64_t clock_offset_ = 0;
  wire::Sequence last_sequence_ = 0;
  SharedFd lease_;
  WindowUse held_;       // The frames in the window.
  WindowUse lent_;       // Those of them that the user has.
  WindowUse forwarded_;  // Those that a producer of this process has, in the window or not.
  size_t passed_on_ = 0;
  size_t retired_pools_ = 0;
  wire::Release release_;  // Kept, so that a release costs no allocation.
  std::shared_ptr<const wire::Stream> stream_;
  std::map<wire::PoolId, std::unique_ptr<RemotePool>> pools_;
  std::unordered_map<wire::SlotId, RemoteSlot*> slots_;
};

}  // namespace cudaipc
