// SPDX-License-Identifier: LGPL-2.1-or-later
#include "consumer/frame.h"

#include "consumer/core.h"

namespace cudaipc {

struct Frame::SharedHold {
  SharedHold(std::shared_ptr<ConsumerCore> of_core, Hold held)
      : core(std::move(of_core)), hold(std::move(held)) {}
  SharedHold(const SharedHold&) = delete;
  ~SharedHold() {
    const ConsumerCore::Lock lock(core->mutex);
    hold.connection->forwarded -= is_forwarded ? 1 : 0;
    hold.connection->take_back(hold);
    try {
      core->subscription.release({&hold, 1}, false);
    } catch (const std::bad_alloc&) {
      CUDAIPC_LOG(core->notifier.log(), warning, "no memory to release frame ", hold.sequence);
    }
  }

  const std::shared_ptr<ConsumerCore> core;
  const Hold hold;
  bool is_forwarded = false;  // Guarded by the core's mutex.
};

Frame& Frame::operator=(Frame other) noexcept {
  std::swap(description, other.description);
  std::swap(work, other.work);
  std::swap(core_, other.core_);
  std::swap(hold_, other.hold_);
  std::swap(device_, other.device_);
  std::swap(shared_, other.shared_);
  arrived = other.arrived;
  follows_gap = other.follows_gap;
  is_first = other.is_first;
  fills_window = other.fills_window;
  return *this;
}

[[gnu::hot]] Frame::~Frame() {
  try {
    if (shared_)
      core_->release_share(std::move(shared_), device_.get(), work);
    else if (core_)
      core_->release(hold_, std::move(device_), std::move(work));
  } catch (const std::bad_alloc&) {
    CUDAIPC_LOG(core_->notifier.log(), warning, "no memory to release frame ", hold_.sequence);
  }
}

[[gnu::hot]] Pointer Frame::import(Device& device) {
  return hold_.slot ? import(*hold_.slot, device) + description.start : nullptr;
}

const Location& Frame::tensor_location(size_t index) const {
  return hold_.tensors.at(index)->pool->description.location;
}

Pointer Frame::import_tensor(size_t index, Device& device) {
  return import(*hold_.tensors.at(index), device);
}

[[gnu::hot]] Pointer Frame::import(RemoteSlot& slot, Device& device) {
  RemotePool& pool = *slot.pool;
  if (!device_ || pool.description.location.backend == Backend::cuda)
    device_ = device.shared_from_this();
  if (slot.data)
    return slot.data;
  if (device.location() != pool.description.location)
    throw Error(Errc::invalid, "the frame is not in this device's memory");
  try {
    if (!pool.import) {
      pool.import = device.import_pool(pool.description.first_id(), *pool.fd);
      pool.device = device.shared_from_this();
    }
    const wire::Slot& wanted = slot.description;
    slot.data = pool.import->import(wanted.first_id(), wanted.size, wanted.export_data);
  } catch (const Error& error) {
    throw blamed_on("producer", error);
  }
  core_->imports.fetch_add(1, std::memory_order_relaxed);
  CUDAIPC_LOG(core_->notifier.log(), debug, "imported slot ", slot.description.id, " of pool ",
              pool.description.id);
  return slot.data;
}

// With the mutex.
const std::shared_ptr<Frame::SharedHold>& Frame::shared_hold() const {
  if (!shared_)
    shared_ = std::make_shared<SharedHold>(core_, hold_);
  return shared_;
}

Frame Frame::share() const {
  Frame other;
  other.hold_ = hold_;
  other.device_ = device_;
  const ConsumerCore::Lock lock(core_->mutex);
  other.shared_ = shared_hold();
  other.core_ = core_;
  return other;
}

[[gnu::hot]] ForeignFrame Frame::as_origin(Stage stage) const {
  const ConsumerCore::Lock lock(core_->mutex);
  Connection& connection = *hold_.connection;
  if (!std::exchange(shared_hold()->is_forwarded, true))
    ++connection.forwarded;
  // A source copies packets from half of the window on. A quarter of the rest stays free for the
  // frames that come next.
  const size_t usable = connection.window() / (hold_.shared != wire::no_slot ? 2 : 1);
  const size_t spared = std::min(usable, (usable + 3) / 4);
  const bool crowds_batch = stage == Stage::application && hold_.shared == wire::no_slot &&
                            connection.most_kept > spared &&
                            connection.forwarded + connection.most_kept > usable;
  return {shared_, &connection.lent_places(), crowds_batch ? 0 : usable - spared, hold_.shared};
}

[[gnu::hot]] ForeignRef Frame::part_at(const uint8_t* data, uint64_t size) const {
  for (size_t i = 0; i <= hold_.tensors.size(); ++i) {
    const RemoteSlot* slot = i == 0 ? hold_.slot : hold_.tensors[i - 1];
    if (!slot || !slot->data)
      continue;
    // Before the slot, this is huge.
    const uint64_t start =
        reinterpret_cast<uintptr_t>(data) - reinterpret_cast<uintptr_t>(slot->data);
    if (start < slot->description.size && size <= slot->description.size - start) {
      return ForeignRef({.slot = &slot->description,
                         .foreign = slot->pool,
                         .device = slot->pool->device.get(),
                         .data = slot->data + start,
                         .start = start,
                         .size = size,
                         .is_packet = i == 0 && description.is_packet});
    }
  }
  return {};
}

}  // namespace cudaipc
