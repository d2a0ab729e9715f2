// SPDX-License-Identifier: LGPL-2.1-or-later
// The user's side of a consumer. The thread that waits for a frame reads it from the socket, and
// the thread that releases one tells the producer.

#include <algorithm>

#include "link/consumer_core.h"

namespace cudaipc {

Consumer::Delivery ConsumerCore::receive(Time deadline) {
  Lock lock(mutex_);
  // A lossy consumer wants the newest, which may still be in the socket.
  if (current_ && !options_.lossless && !waiting_.empty())
    read(*current_);

  std::optional<Time> spin_until;
  for (bool may_wait = true;;) {
    if (interrupted_)
      return {.kind = Delivery::Kind::interrupted};
    if (std::optional<Delivery> delivery = take_next())
      return std::move(*delivery);
    if (failure_)
      throw Error(*failure_);
    if (ended_)
      return {.kind = Delivery::Kind::end, .connection = last_serial_, .stream = last_stream_};
    if (!may_wait)
      return {.kind = Delivery::Kind::timed_out};
    if (!released_.empty()) {
      flush_releases(lock);
      continue;
    }

    if (!spin_until)
      spin_until = options_.busy_poll.count() > 0 ? deadline_after(options_.busy_poll) : Time();
    wait_for_input(lock, *spin_until, deadline);
    if (current_)
      read(*current_);
    may_wait = deadline == never || Clock::now() < deadline;
  }
}

void ConsumerCore::wait_for_input(Lock& lock, Time spin_until, Time deadline) {
  receiver_is_waiting_ = true;
  receiver_is_spinning_ = spin_until != Time() && Clock::now() < spin_until;
  const bool spin = receiver_is_spinning_;
  lock.unlock();
  if (spin) {
    while (!receiver_poller_.wait(Time()) && Clock::now() < std::min(spin_until, deadline)) {
    }
  } else {
    receiver_poller_.wait(deadline);
  }
  lock.lock();
  receiver_is_waiting_ = receiver_is_spinning_ = false;
  receiver_wakeup_.clear();
}

std::optional<Consumer::Delivery> ConsumerCore::take_next() {
  const bool was_full = waiting_.is_full();
  std::optional<Delivery> delivery;
  while (!delivery && !waiting_.empty()) {
    WaitingRoom::Arrival arrival = waiting_.pop();
    auto* held = std::get_if<WaitingRoom::HeldFrame>(&arrival.content);
    const bool follows_gap =
        held && held->hold.sequence != held->hold.connection->last_delivered + 1;
    if (follows_gap && held->description.dependent) {
      ++skipped_;
      send_release({&held->hold, 1}, true);
      continue;
    }

    delivery.emplace();
    delivery->connection = arrival.connection;
    delivery->clock_offset = arrival.clock_offset;
    delivery->stream = std::move(arrival.stream);
    if (!held) {
      delivery->kind = Delivery::Kind::event;
      delivery->event = std::move(std::get<wire::Event>(arrival.content));
      continue;
    }
    Connection& connection = *held->hold.connection;
    Frame& frame = delivery->frame;
    delivery->kind = Delivery::Kind::frame;
    frame.core_ = shared_from_this();
    frame.hold_ = held->hold;
    frame.description = std::move(held->description);
    frame.arrived = held->arrived;
    frame.follows_gap = follows_gap;
    frame.is_first = std::exchange(connection.last_delivered, held->hold.sequence) == 0;
    connection.lent.add(held->hold.shared);
    const bool is_packet = held->hold.shared != wire::no_slot;
    frame.fills_window = connection.lent.places() >= connection.window() / (is_packet ? 2 : 1);
    ++frames_;
  }
  // The service thread may be waiting for room to read into, or for its turn to reconnect.
  if (was_full || (!current_ && waiting_.frames() == 0))
    service_wakeup_.set();
  announce_change();
  return delivery;
}

void ConsumerCore::release(const Hold& hold, std::shared_ptr<Device> device, const Work& work) {
  Lock lock(mutex_);
  hold.connection->lent.remove(hold.shared);
  if (!device || !work.whole_context || !work.streams.empty())
    return release_after(lock, {&hold, 1}, std::move(device), work);

  while (!released_.empty() && released_device_ != device)
    flush_releases(lock);
  // With frames waiting, the producer is ahead and loses nothing by the delay. The service thread
  // flushes when its nap ends, in case the receiver does not come back.
  const bool can_wait = service_is_napping_ && waiting_.frames() > 0 &&
                        released_.size() + 1 < hold.connection->window() / 4;
  if (!can_wait && released_.empty())
    return release_after(lock, {&hold, 1}, std::move(device), work);
  released_.push_back(hold);
  released_device_ = std::move(device);
  if (!can_wait)
    flush_releases(lock);
}

void ConsumerCore::flush_releases(Lock& lock) {
  if (!released_.empty())
    release_after(lock, std::exchange(released_, {}), std::move(released_device_),
                  Work::in_context());
}

void ConsumerCore::release_after(Lock& lock, std::span<const Hold> holds,
                                 std::shared_ptr<Device> device, const Work& work) {
  // If the fence fails, the work may still be reading: the frames stay held.
  const auto conclude = [this](std::span<const Hold> fenced, const Error* failure) {
    if (failure)
      fail(*failure);
    else
      send_release(fenced, false);
  };

  lock.unlock();
  std::unique_ptr<Fence> fence;
  std::optional<Error> failure;
  bool is_pending = false;
  try {
    fence = device ? device->fence(work) : nullptr;
    if (fence) {
      fences_.push(std::move(fence),
                   [this, conclude,
                    kept = std::vector(holds.begin(), holds.end())](const Error* late_failure) {
                     const Lock late_lock(mutex_);
                     conclude(kept, late_failure);
                   });
      is_pending = true;
    }
  } catch (const Error& error) {
    failure = error;
  }
  device.reset();
  lock.lock();
  if (!is_pending)
    conclude(holds, failure ? &*failure : nullptr);
}

void ConsumerCore::send_release(std::span<const Hold> holds, bool dropped) {
  release_message_.dropped = dropped;
  while (!holds.empty()) {
    Connection& connection = *holds.front().connection;
    release_message_.sequences.clear();
    for (; !holds.empty() && holds.front().connection == &connection; holds = holds.subspan(1)) {
      release_message_.sequences.push_back(holds.front().sequence);
      connection.drop(holds.front());
    }
    connection.channel.send(release_message_);
    if (&connection != current_ || connection.has_unused_pool() || connection.channel.needs_room())
      service_wakeup_.set();
  }
}

void ConsumerCore::drop_waiting_frames(size_t keep) {
  while (waiting_.frames() > keep) {
    const Hold oldest = waiting_.remove_oldest_frame();
    ++skipped_;
    send_release({&oldest, 1}, true);
  }
}

void ConsumerCore::announce_change() {
  const bool has_news = !waiting_.empty() || is_over();
  if (receiver_is_waiting_ && (has_news || interrupted_))
    receiver_wakeup_.set();
  if (ready_ && has_news)
    ready_->set();
  else if (ready_)
    ready_->clear();
}

void ConsumerCore::set_interrupted(bool interrupted) {
  const Lock lock(mutex_);
  interrupted_ = interrupted;
  announce_change();
}

int ConsumerCore::ready_fd() {
  const Lock lock(mutex_);
  if (!ready_)
    ready_.emplace();
  announce_change();
  return ready_->fd();
}

void ConsumerCore::set_taking(bool taking) {
  const Lock lock(mutex_);
  if (options_.lossless || std::exchange(taking_, taking) == taking)
    return;
  if (current_)
    current_->channel.send(wire::Demand{taking});
  if (!taking)
    drop_waiting_frames(0);
  service_wakeup_.set();
  announce_change();
}

void ConsumerCore::leave(const Error* failure) {
  const Lock lock(mutex_);
  if (failure)
    fail(*failure);
  ended_ = true;
  disconnect("stopped");
  // Frames that nobody asked for are no drop.
  while (waiting_.frames() > 0) {
    const Hold unwanted = waiting_.remove_oldest_frame();
    send_release({&unwanted, 1}, false);
  }
  waiting_ = {};
  announce_change();
}

Consumer::Sent ConsumerCore::send_upstream(const wire::Event& event) {
  wire::check(event);
  const Lock lock(mutex_);
  if (!current_)
    return Consumer::Sent::no_producer;
  if (current_->channel.is_full())
    return Consumer::Sent::no_room;
  current_->channel.send(event);
  service_wakeup_.set();
  return Consumer::Sent::yes;
}

Consumer::Stats ConsumerCore::stats() {
  const Lock lock(mutex_);
  Consumer::Stats stats{
      .frames = frames_,
      .skipped = skipped_,
      .imports = imports_.load(std::memory_order_relaxed),
      .connected = current_ && current_->is_welcomed(),
      .window_is_lent = current_ && current_->lent.places() >= current_->window()};
  for (const auto& connection : connections_) {
    stats.held += static_cast<uint32_t>(connection->holds());
    stats.pool_bytes += connection->pool_bytes();
  }
  if (last_stream_)
    stats.backend = last_stream_->location.backend;
  return stats;
}

}  // namespace cudaipc
