// SPDX-License-Identifier: LGPL-2.1-or-later
#include "consumer/consumer.h"

#include <algorithm>

#include "consumer/receiver_wait.h"
#include "consumer/service.h"
#include "os/thread.h"

namespace cudaipc {
namespace {

using Lock = ConsumerCore::Lock;

std::shared_ptr<ConsumerCore> make_core(ConsumerOptions options) {
  auto core = std::make_shared<ConsumerCore>(std::move(options));
  core->subscription.replier = core;
  return core;
}

}  // namespace

Consumer::Consumer(Options options)
    : core_(make_core(std::move(options))),
      wait_(std::make_unique<ReceiverWait>(*core_)),
      service_(spawn("cudaipc-watch", [core = core_] { ConsumerService(core).run(); })) {}

Consumer::~Consumer() {
  Lock lock(core_->mutex);
  core_->notifier.drop_observer();
  core_->flush_releases(lock);
  core_->subscription.leave();
  core_->has_stopped = true;
  const bool is_last = std::ranges::all_of(core_->subscription.connections(),
                                           [](const auto& c) { return c->holds() == 0; });
  lock.unlock();
  if (is_last)
    service_.join();
  else
    service_.detach();
}

[[gnu::hot]] Consumer::Delivery Consumer::receive(Time deadline) {
  Subscription& subscription = core_->subscription;
  const auto read = [&] {
    if (Connection* current = subscription.current())
      subscription.read(*current);
  };

  Delivery delivery;  // Every return names it, so that it is never moved.
  Lock lock(core_->mutex);
  // A lossy consumer wants the newest, which may not have been read yet.
  if (subscription.queue().empty() ? subscription.has_input()
                                   : !subscription.intake().is_lossless())
    read();

  for (bool may_wait = deadline != at_once, has_waited = false;;) {
    core_->answer_questions(lock);
    if (is_interrupted_) {
      delivery.kind = Delivery::Kind::interrupted;
      return delivery;
    }
    if (take_next(delivery))
      return delivery;
    if (const std::optional<Error>& failure = subscription.failure())
      throw Error(*failure);
    if (subscription.has_ended()) {
      delivery.kind = Delivery::Kind::end;
      delivery.connection = subscription.last_serial();
      delivery.stream = subscription.last_stream();
      return delivery;
    }
    if (!may_wait) {
      wait_->note_timeout();
      return delivery;
    }
    if (!core_->batcher.empty()) {
      core_->flush_releases(lock);
      continue;
    }

    if (!std::exchange(has_waited, true))
      wait_->begin();
    wait_->wait(lock, deadline);
    read();
    may_wait = deadline == never || Clock::now() < deadline;
  }
}

[[gnu::hot]] bool Consumer::take_next(Delivery& delivery) {
  const std::optional<Intake::Next> next = core_->subscription.take_next();
  if (!next)
    return false;
  DeliveryQueue::Arrival& arrival = *next->arrival;
  delivery.connection = arrival.connection;
  delivery.clock_offset = arrival.clock_offset;
  delivery.stream = std::move(arrival.stream);
  auto* held = std::get_if<DeliveryQueue::HeldFrame>(&arrival.content);
  if (!held) {
    delivery.kind = Delivery::Kind::event;
    delivery.event = std::move(std::get<wire::Event>(arrival.content));
    return true;
  }
  delivery.kind = Delivery::Kind::frame;
  Frame& frame = delivery.frame;
  frame.core_ = core_;
  frame.hold_ = std::move(held->hold);
  if (frame.hold_.is_rerouted)
    core_->rerouted.fetch_add(1, std::memory_order_relaxed);
  frame.gpu_ = frame.hold_.connection->gpu;
  frame.terms = frame.hold_.connection->terms;
  frame.description = std::move(held->description);
  wait_->note_arrival(frame.arrived());
  static_cast<Standing&>(frame) = *next;
  return true;
}

void Consumer::set_interrupted(bool interrupted) {
  const Lock lock(core_->mutex);
  is_interrupted_ = interrupted;
  if (interrupted)
    core_->notifier.wake_receiver();
}

int Consumer::ready_fd() {
  const Lock lock(core_->mutex);
  const int fd = core_->notifier.ready_fd();
  core_->notifier.announce(core_->subscription.has_news());
  return fd;
}

[[gnu::hot]] bool Consumer::has_news() {
  const Lock lock(core_->mutex);
  return core_->subscription.has_news() || core_->subscription.has_input();
}

void Consumer::set_taking(bool taking) {
  const Lock lock(core_->mutex);
  core_->subscription.set_taking(taking);
}

void Consumer::set_max_rate(double max_rate) {
  const Lock lock(core_->mutex);
  core_->subscription.set_max_rate(max_rate);
}

void Consumer::set_address(const std::string& address) {
  const Lock lock(core_->mutex);
  core_->subscription.set_address(address);
}

void Consumer::leave() {
  const Lock lock(core_->mutex);
  core_->subscription.leave();
}

void Consumer::fail(const Error& error) {
  const Lock lock(core_->mutex);
  core_->subscription.fail(error);
  core_->subscription.leave();
}

Consumer::Sent Consumer::send_upstream(const wire::Event& event) {
  wire::check(event);
  const Lock lock(core_->mutex);
  if (!core_->subscription.current())
    return Sent::no_producer;
  return core_->subscription.send(event) ? Sent::yes : Sent::no_room;
}

std::optional<cuda::GpuChoice> Consumer::gpu_for(const Location& location) {
  return core_->router.gpu_for(location);
}

Route Consumer::route_from(const Location& gpu) {
  return core_->router.judge(gpu).route;
}

Consumer::Stats Consumer::stats() {
  const Lock lock(core_->mutex);
  Subscription& subscription = core_->subscription;
  const Connection* current = subscription.current();
  Stats stats{.frames = subscription.intake().frames(),
              .skipped = subscription.intake().skipped(),
              .imports = core_->imports.load(std::memory_order_relaxed),
              .rerouted = core_->rerouted.load(std::memory_order_relaxed),
              .connected = current && current->is_welcomed(),
              .is_catching_up = subscription.intake().is_catching_up(),
              .terms = subscription.terms(),
              .window_is_lent = current && current->lent().places() >= current->window(),
              .window_is_nearly_full =
                  current && current->places_held() + current->window() / 8 >= current->window()};
  for (const auto& connection : subscription.connections()) {
    stats.held += static_cast<uint32_t>(connection->holds());
    stats.pool_bytes += connection->pool_bytes();
  }
  if (subscription.last_stream())
    stats.backend = subscription.last_stream()->location.backend;
  return stats;
}

}  // namespace cudaipc
