// SPDX-License-Identifier: LGPL-2.1-or-later
#include "consumer/frame.h"

#include "consumer/core.h"

namespace cudaipc {

Frame& Frame::operator=(Frame other) noexcept {
  std::swap(description, other.description);
  std::swap(work, other.work);
  std::swap(core_, other.core_);
  std::swap(hold_, other.hold_);
  std::swap(device_, other.device_);
  arrived = other.arrived;
  follows_gap = other.follows_gap;
  is_first = other.is_first;
  fills_window = other.fills_window;
  return *this;
}

[[gnu::hot]] Frame::~Frame() {
  try {
    if (core_)
      core_->release(hold_, std::move(device_), std::move(work));
  } catch (const std::bad_alloc&) {
    CUDAIPC_LOG(core_->notifier.log(), warning, "no memory to release frame ", hold_.sequence);
  }
}

[[gnu::hot]] Pointer Frame::import(Device& device) {
  if (!hold_.slot)
    return nullptr;
  RemoteSlot& slot = *hold_.slot;
  RemotePool& pool = *slot.pool;
  device_ = device.shared_from_this();
  if (slot.data)
    return slot.data + description.start;

  if (device.location() != pool.description.location)
    throw Error(Errc::invalid, "the frame is not in this device's memory");
  try {
    if (!pool.import) {
      pool.import = device.import_pool(pool.description.id, pool.fd);
      pool.fd = {};
    }
    const wire::Slot& wanted = slot.description;
    slot.data = pool.import->import(wanted.id, wanted.size, wanted.export_data);
  } catch (const Error& error) {
    throw blamed_on("producer", error);
  }
  core_->imports.fetch_add(1, std::memory_order_relaxed);
  CUDAIPC_LOG(core_->notifier.log(), debug, "imported slot ", slot.description.id, " of pool ",
              pool.description.id);
  return slot.data + description.start;
}

}  // namespace cudaipc
