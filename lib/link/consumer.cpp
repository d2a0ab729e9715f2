// SPDX-License-Identifier: LGPL-2.1-or-later
#include "link/consumer.h"

#include "link/consumer_core.h"
#include "os/thread.h"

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

Frame::~Frame() {
  if (core_)
    core_->release(hold_, std::move(device_), work);
}

Pointer Frame::import(Device& device) {
  if (!hold_.slot)
    return nullptr;
  RemotePool::Slot& slot = *hold_.slot;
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
  core_->count_import();
  return slot.data + description.start;
}

Consumer::Consumer(Options options)
    : core_(std::make_shared<ConsumerCore>(std::move(options))),
      service_(spawn("cudaipc-watch", [core = core_] { core->serve(); })) {}

Consumer::~Consumer() {
  if (core_->stop())
    service_.join();
  else
    service_.detach();
}

Consumer::Delivery Consumer::receive(Time deadline) {
  return core_->receive(deadline);
}

void Consumer::set_interrupted(bool interrupted) {
  core_->set_interrupted(interrupted);
}

int Consumer::ready_fd() {
  return core_->ready_fd();
}

void Consumer::set_taking(bool taking) {
  core_->set_taking(taking);
}

void Consumer::leave() {
  core_->leave();
}

void Consumer::fail(const Error& error) {
  core_->leave(&error);
}

Consumer::Sent Consumer::send_upstream(const wire::Event& event) {
  return core_->send_upstream(event);
}

Consumer::Stats Consumer::stats() {
  return core_->stats();
}

}  // namespace cudaipc
