// SPDX-License-Identifier: LGPL-2.1-or-later
#include "consumer/frame.h"

#include "consumer/core.h"
#include "memory/host/host.h"
#include "os/one_library.h"

namespace cudaipc {

namespace {

void release_or_log(ConsumerCore& core, const Hold& hold, wire::Release::Kind kind) {
  try {
    core.subscription.intake().release({&hold, 1}, kind);
  } catch (const std::bad_alloc&) {
    CUDAIPC_LOG(core.notifier.log(), warning, "no memory to release frame ", hold.sequence);
  }
}

}  // namespace

// The producers that forward a frame share this with its user. The frame is released when it ends.
struct Frame::ForwardedHold {
  ForwardedHold(std::shared_ptr<ConsumerCore> of_core, Hold held)
      : core(std::move(of_core)), hold(std::move(held)) {}
  ForwardedHold(const ForwardedHold&) = delete;
  ~ForwardedHold() {
    if (!is_counted)
      return;
    const ConsumerCore::Lock lock(core->mutex);
    hold.connection->end_forwarding(hold);
    release_or_log(*core, hold, wire::Release::Kind::used);
  }

  const std::shared_ptr<ConsumerCore> core;
  Hold hold;                // Guarded by the core's mutex.
  bool is_counted = false;  // By the connection. Until then it is no hold.
};

// The user's frames share this. When it ends, the frame leaves the window.
struct Frame::SharedHold {
  SharedHold(std::shared_ptr<ConsumerCore> of_core, Hold held)
      : core(std::move(of_core)), hold(std::move(held)) {}
  SharedHold(const SharedHold&) = delete;
  ~SharedHold() {
    const ConsumerCore::Lock lock(core->mutex);
    hold.connection->take_back(hold);
    if (!forwarded) {
      release_or_log(*core, hold, wire::Release::Kind::used);
    } else if (forwarded.use_count() > 1) {
      release_or_log(*core, hold, wire::Release::Kind::passed_on);
      forwarded->hold.is_passed_on = true;
    }
  }

  const std::shared_ptr<ConsumerCore> core;
  const Hold hold;
  std::shared_ptr<ForwardedHold> forwarded;  // Set under the core's mutex, and dropped after it.
};

[[gnu::hot]] Frame& Frame::operator=(Frame other) noexcept {
  std::destroy_at(this);
  std::construct_at(this, std::move(other));
  return *this;
}

[[gnu::hot]] Frame::~Frame() {
  try {
    for (Frame& guest : guests_)
      guest.work = work;
    if (shared_)
      core_->release_share(std::move(shared_), *hold_.connection, device_.get(), work);
    else if (core_)
      core_->release(hold_, std::move(device_), std::move(work));
  } catch (const std::bad_alloc&) {
    CUDAIPC_LOG(core_->notifier.log(), warning, "no memory to release frame ", hold_.sequence);
  }
}

[[gnu::hot]] Pointer Frame::import(Device& device) {
  return hold_.slot ? import(*hold_.slot, description.start, description.size, device) : nullptr;
}

const Location& Frame::tensor_location(size_t index) const {
  const bool is_own = index < hold_.tensors.size();
  const Frame& holder = is_own ? *this : guests_.at(index - hold_.tensors.size());
  return description.tensors.at(index).is_downloaded
             ? holder.gpu_
             : holder.hold_.tensors.at(is_own ? index : holder.guest_tensor_)
                   ->pool->description.location;
}

Pointer Frame::import_tensor(size_t index, Device& device) {
  const wire::Tensor& tensor = description.tensors.at(index);
  const bool is_own = index < hold_.tensors.size();
  Frame& holder = is_own ? *this : guests_.at(index - hold_.tensors.size());
  return holder.import(*holder.hold_.tensors.at(is_own ? index : holder.guest_tensor_),
                       tensor.start, tensor.size(), device);
}

void Frame::add_guest(const Frame& other, size_t tensor) {
  Frame& guest = guests_.emplace_back(other.share());
  guest.gpu_ = other.gpu_;
  guest.guest_tensor_ = tensor;
  description.tensors.push_back(other.description.tensors.at(tensor));
}

// A twin is safe to write, since the slot gets no other bytes there while any frame holds them.
[[gnu::hot]] Pointer Frame::import(RemoteSlot& slot, uint64_t start, uint64_t size,
                                   Device& device) {
  const Location& theirs = slot.pool->description.location;
  const Location ours = device.location();
  if (!device_ || ours.backend == Backend::cuda)
    device_ = device.shared_from_this();
  if (ours != theirs && theirs.backend == Backend::cuda)
    check_route(theirs);
  if (!slot.data)
    map(slot, device);
  if (ours == theirs &&
      !(core_->options.wants_read_only && slot.pool->description.is_writable_by_default()))
    return slot.data + start;
  if (!std::exchange(hold_.is_rerouted, true))
    core_->rerouted.fetch_add(1, std::memory_order_relaxed);

  if (slot.twins.empty() && theirs.backend == Backend::host)
    slot.pin = device.pin(slot.data, slot.description.size, Device::Access::read);
  std::shared_ptr<uint8_t>& twin = ours == theirs ? slot.private_twin : slot.twins[ours.gpu];
  if (!twin)
    twin = device.allocate(slot.description.size);
  device.copy(std::array{
      Copy::bytes(twin.get() + start, Backend::cuda, slot.data + start, theirs.backend, size)});
  return twin.get() + start;
}

// A producer sends such a frame only if it has not waited for our answer to its question.
void Frame::check_route(const Location& gpu) const {
  const Router::Verdict verdict = core_->router.judge(gpu);
  if (verdict.route == Route::peer)
    return;
  throw Error(Errc::no_gpu,
              verdict.obstacle.empty() ? cat("the producer's frames are on ", name_of(gpu))
                                       : verdict.obstacle,
              "; give this consumer that GPU, or set backend=host on it or on the producer");
}

void Frame::map(RemoteSlot& slot, Device& device) try {
  RemotePool& pool = *slot.pool;
  const wire::Pool& described = pool.description;
  if (!pool.import) {
    check_for_another_library();
    const bool is_upload = described.location.backend != device.location().backend;
    pool.device = is_upload ? host_device() : device.shared_from_this();
    pool.import =
        pool.device->import_pool(described.first_id(), {described.kind, described.size}, *pool.fd);
  }
  const wire::Slot& wanted = slot.description;
  slot.data = pool.import->import(wanted.first_id(), wanted.size, wanted.export_data);
  core_->imports.fetch_add(1, std::memory_order_relaxed);
  CUDAIPC_LOG(core_->notifier.log(), debug, "imported slot ", wanted.id, " of pool ", described.id);
} catch (const Error& error) {
  throw blamed_on("producer", error);
}

const std::shared_ptr<const Upstream>& Frame::upstream() const {
  return hold_.connection->upstream;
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
  other.terms = terms;
  other.device_ = device_;
  for (const Frame& guest : guests_)
    other.guests_.push_back(guest.share());
  const ConsumerCore::Lock lock(core_->mutex);
  other.shared_ = shared_hold();
  other.core_ = core_;
  return other;
}

[[gnu::hot]] std::shared_ptr<void> Frame::hold_for_forwarding() const {
  if (guests_.empty())
    return own_hold_for_forwarding();
  std::vector<std::shared_ptr<void>> all{own_hold_for_forwarding()};
  for (const Frame& guest : guests_)
    all.push_back(guest.own_hold_for_forwarding());
  return std::ranges::count(all, nullptr) > 0 ? nullptr
                                              : std::make_shared<decltype(all)>(std::move(all));
}

[[gnu::hot]] std::shared_ptr<void> Frame::own_hold_for_forwarding() const {
  const ConsumerCore::Lock lock(core_->mutex);
  std::shared_ptr<ForwardedHold>& forwarded = shared_hold()->forwarded;
  if (!forwarded) {
    auto made = std::make_shared<ForwardedHold>(core_, hold_);
    made->is_counted = hold_.connection->start_forwarding(hold_);
    forwarded = made->is_counted ? std::move(made) : nullptr;
  }
  return forwarded;
}

[[gnu::hot]] ForeignRef Frame::part_at(const uint8_t* data, uint64_t size) const {
  for (size_t i = 0; i <= hold_.tensors.size(); ++i) {
    const RemoteSlot* slot = i == 0 ? hold_.slot : hold_.tensors[i - 1];
    if (!slot || !slot->data)
      continue;
    for (const uint8_t* first : {slot->data, slot->private_twin.get()}) {
      // It wraps round for bytes that lie before the first.
      const uint64_t start = reinterpret_cast<uintptr_t>(data) - reinterpret_cast<uintptr_t>(first);
      if (first && start < slot->description.size && size <= slot->description.size - start) {
        return ForeignRef({.slot = &slot->description,
                           .foreign = slot->pool,
                           .device = slot->pool->device.get(),
                           .data = slot->data + start,
                           .start = start,
                           .size = size,
                           .is_packet = description.is_packet,
                           .is_last = description.is_last_slot});
      }
    }
  }
  for (const Frame& guest : guests_) {
    if (ForeignRef part = guest.part_at(data, size))
      return part;
  }
  return {};
}

}  // namespace cudaipc
