// SPDX-License-Identifier: LGPL-2.1-or-later
// A frame in the user's hands.
#pragma once

#include <span>
#include "consumer/hold.h"
#include "os/clock.h"
#include "slots/slot_ref.h"
#include "slots/upstream.h"

namespace cudaipc {

class ConsumerCore;

// Its pixels stay as they are until it is destroyed, on any thread, even after
// its consumer and its producer.
class Frame final : public Standing {
 public:
  Frame() = default;
  Frame(Frame&&) noexcept = default;
  Frame& operator=(Frame other) noexcept;
  // Releases the frame once `work` is complete, without waiting for that.
  ~Frame();

  explicit operator bool() const { return core_ != nullptr; }

  // Imports the slot if this is its first use, and returns its address; null for an empty frame.
  // It copies the frame for a `device` on another GPU than the slot, and for a consumer that wants
  // read-only memory and has not got it. Call it on the receiving thread, with a device that the
  // consumer's gpu_for() allows.
  Pointer import(Device& device);

  // The same for a tensor. Its location is where the producer has it.
  const Location& tensor_location(size_t index) const;
  Pointer import_tensor(size_t index, Device& device);
  // For the user's own per-slot data, on the receiving thread. Destroyed just before the slot is
  // unmapped. An empty frame has none.
  std::shared_ptr<void>& attachment() const { return hold_.slot->attachment; }

  // Makes a tensor of another frame the last of this one's. That frame's hold is then shared,
  // fenced and forwarded along with this one's.
  void add_guest(const Frame& other, size_t tensor);
  // A share of each of those frames.
  std::span<const Frame> guests() const { return guests_; }

  // Another frame with the same hold, its own work, and no description. The hold ends with the last
  // of them. Any thread may call it.
  Frame share() const;
  bool has_same_hold(const Frame& other) const {
    return hold_.connection == other.hold_.connection && hold_.sequence == other.hold_.sequence;
  }

  // For a producer that forwards the frame, whose parts have been imported: a hold that outlasts
  // the user's, and then takes no place in the window. Null if too many frames have one.
  std::shared_ptr<void> hold_for_forwarding() const;
  // The part that these bytes lie in, or are the private twin of. Nothing if they lie in none, as
  // its copies on another GPU do.
  ForeignRef part_at(const uint8_t* data, uint64_t size) const;
  Time arrived() const { return hold_.arrived; }
  // Its producer. It lives for as long as the connection does.
  const std::shared_ptr<const Upstream>& upstream() const;

  wire::Frame description;
  std::shared_ptr<const wire::Terms> terms;  // The same object until they change.
  Work work;

 private:
  friend class Consumer;

  struct SharedHold;
  struct ForwardedHold;

  Pointer import(RemoteSlot& slot, uint64_t start, uint64_t size, Device& device);
  void map(RemoteSlot& slot, Device& device);
  std::shared_ptr<void> own_hold_for_forwarding() const;
  void check_route(const Location& gpu) const;
  const std::shared_ptr<SharedHold>& shared_hold() const;

  std::shared_ptr<ConsumerCore> core_;
  Hold hold_;
  Location gpu_;                                // That its downloaded tensors come from.
  std::shared_ptr<Device> device_;              // The GPU, if a part is on one.
  mutable std::shared_ptr<SharedHold> shared_;  // Once it has been shared. Set under the mutex.
  std::vector<Frame> guests_;                   // For the tensors after those of the hold.
  size_t guest_tensor_ = 0;                     // Which of its hold's a guest is there for.
};

}  // namespace cudaipc
