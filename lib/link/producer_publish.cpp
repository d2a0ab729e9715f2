// SPDX-License-Identifier: LGPL-2.1-or-later
// The publishing thread's side of a producer. It writes to the sockets itself, and reads them when
// it needs credit, because a hand-over between threads costs as much as the hop.

#include <algorithm>
#include <array>

#include "link/producer_core.h"

namespace cudaipc {
namespace {

using namespace std::chrono_literals;

// How far the publisher may run ahead of its own GPU work. These frames take up window.
constexpr Channel::Gate max_closed_gates = 2;
// Beyond one for each frame of its window. A consumer that never lets go must not pin more.
constexpr size_t max_extra_pools = 4;
constexpr size_t max_sticky_events = 256;
// Packets take little window, so their releases would pile up unread in the consumers.
constexpr Sequence packets_between_reads = 32;
constexpr Duration rate_period = 1s;

}  // namespace

void ProducerCore::set_stream(wire::Stream stream) {
  wire::check(stream);
  const Lock lock(*this);
  if (stream_ == stream)
    return;
  stream_ = std::move(stream);
  for (const SharedClient& client : clients_) {
    if (!client->is_joined())
      continue;
    client->lacks_state |= client->channel.is_congested();
    if (!client->lacks_state)
      client->channel.send(*stream_);
    catch_up(*client);
  }
}

Producer::Outcome ProducerCore::publish(wire::Frame* frame, const Loan& loan, const Work& work,
                                        Time deadline) {
  const SlotId slot = loan ? loan.slot_->description.id : wire::no_slot;
  if (frame) {
    frame->slot = slot;
    frame->start = loan.start_;
    frame->is_packet = loan.is_packet_ && frame->may_be_packet();
    if (frame->size > loan.size())
      throw Error(Errc::invalid, "a frame that is larger than its slot");
    wire::check(*frame);
  }
  std::unique_ptr<Fence> fence = loan ? loan.device().fence(work) : nullptr;
  const Need need{frame, loan.is_last_};

  Lock lock(*this);
  if (!stream_)
    throw Error(Errc::invalid, "a frame before its stream is described");
  if (loan.is_packet_ && sequence_ % packets_between_reads == 0)
    read_all();
  if (const Outcome outcome = wait_for_room(lock, need, true, deadline); outcome != Outcome::done)
    return outcome;

  if (fence) {
    // The extra loan keeps the pool from being destroyed under the work.
    fences_.push(std::move(fence), [this, gate = last_gate_ + 1, slot](const Error* failure) {
      open_gate(gate, slot, failure);
    });
    ledger_.lend_again(slot);
    ++last_gate_;
  }

  ended_ = false;
  if (frame)
    frame->sequence = sequence_ + 1;
  for (wire::Bytes& encoded : encoded_frames_)
    encoded.clear();
  for (const SharedClient& client : clients_) {
    if (!client->is_joined())
      continue;
    const bool may_have_it = frame && client->taking &&
                             (client->takes_packets || loan.start_ == 0) &&
                             (!loan.is_last_ || client->is_waited_for());
    if (may_have_it && has_room(*client, need) && catch_up(*client))
      send_frame(*client, *frame, loan.slot_);
    else
      count_drops(*client, 1);
  }
  count_frame();
  return Outcome::done;
}

void ProducerCore::send_frame(Client& client, const wire::Frame& frame, const Store::Slot* slot) {
  const Ledger::News news =
      ledger_.hold(client.status.id, frame.sequence, frame.slot, client.place_of(frame));
  if (news.pool)
    client.channel.send(slot->pool->description, slot->pool->memory->fd());
  if (news.slot)
    client.channel.send(slot->description);
  wire::Bytes& encoded = encoded_frames_.at(client.channel.version() - 1);
  if (encoded.empty())
    wire::encode(frame, client.channel.version(), encoded);
  client.channel.send(wire::header_of<wire::Frame>(), encoded, -1, last_gate_);
  client.was_told_end = false;
  ++client.status.frames;
}

void ProducerCore::open_gate(Channel::Gate gate, SlotId slot, const Error* failure) {
  const Lock lock(*this);
  ledger_.give_back(slot);
  ledger_is_unsettled_ = true;
  wake_publisher();
  if (failure && !failure_) {
    notify(Notice::Kind::failure, nullptr, failure->what());
    // The frames behind this gate must never be announced.
    for (const SharedClient& client : clients_)
      client->channel.send_last(wire::Goodbye{failure->what()});
    break_off(*failure);
  }
  open_gate_ = gate;
  for (const SharedClient& client : clients_)
    client->channel.open(gate);
}

void ProducerCore::fail(const Error& error) {
  const Lock lock(*this);
  if (!failure_)
    break_off(error);
}

void ProducerCore::break_off(const Error& error) {
  failure_ = error;
  doorman_.reset();
  service_wakeup_.set();
  dismiss_all(error.what());
}

void ProducerCore::suspend_stream(const std::string& reason) {
  const Lock lock(*this);
  is_suspended_ = true;
  dismiss_all(reason);
}

void ProducerCore::dismiss_all(const std::string& reason) {
  for (const SharedClient& client : clients_) {
    if (client->is_joined())
      client->channel.send(wire::Goodbye{reason});
    leave(*client, client->is_in_ledger() ? Client::Phase::lingering : Client::Phase::closed,
          reason);
  }
}

void ProducerCore::skip(bool is_a_drop) {
  const Lock lock(*this);
  const uint64_t before = skipped_;
  for (const SharedClient& client : clients_) {
    if (client->is_joined())
      count_drops(*client, 1);
  }
  if (is_a_drop && skipped_ == before)
    ++skipped_;
  count_frame();
}

Producer::Outcome ProducerCore::send_event(const wire::Event& event, std::optional<Time> deadline) {
  wire::check(event);
  Lock lock(*this);
  const Outcome outcome = deadline ? wait_for_room(lock, {}, false, *deadline) : Outcome::done;
  if (outcome != Outcome::done)
    return outcome;

  for (const SharedClient& client : clients_) {
    if (!client->is_joined() || !(client->taking || event.sticky))
      continue;
    if (catch_up(*client)) {
      client->channel.send(event);
    } else {
      client->lacks_state = true;
      count_drops(*client, event.sticky ? 0 : 1);
    }
  }
  if (event.sticky) {
    const auto same = std::ranges::find(sticky_events_, event.key, &wire::Event::key);
    if (same != sticky_events_.end())
      *same = event;
    else if (sticky_events_.size() < max_sticky_events)
      sticky_events_.push_back(event);
    else
      notify(Notice::Kind::warning, nullptr, "over 256 sticky events; late joiners miss the rest");
  }
  return Outcome::done;
}

void ProducerCore::forget_events(std::string_view key_prefix) {
  const Lock lock(*this);
  std::erase_if(sticky_events_,
                [&](const wire::Event& e) { return e.key.starts_with(key_prefix); });
}

// Sends the stream state to a client that lacks it. False if there is no room for more.
bool ProducerCore::catch_up(Client& client) {
  if (client.channel.is_congested())
    return false;
  if (std::exchange(client.lacks_state, false)) {
    if (stream_)
      client.channel.send(*stream_);
    for (const wire::Event& event : sticky_events_)
      client.channel.send(event);
  }
  return true;
}

Producer::Outcome ProducerCore::end_stream(std::string* warning) {
  Lock lock(*this);
  ended_ = true;
  for (const SharedClient& client : clients_) {
    if (client->is_joined() && !std::exchange(client->was_told_end, true)) {
      catch_up(*client);
      client->channel.send(wire::End{sequence_});
    }
  }
  return wait_for_backlogs(lock, &Client::is_joined, warning);
}

Producer::Outcome ProducerCore::flush() {
  Lock lock(*this);
  return wait_for_backlogs(lock, &Client::is_in_ledger, nullptr);
}

Producer::Outcome ProducerCore::wait_for_backlogs(Lock& lock, bool (Client::*counts)() const,
                                                  std::string* warning) {
  const Time start = Clock::now();
  for (const SharedClient& client : clients_)
    client->draining_since = start;
  for (;;) {
    if (failure_)
      throw Error(*failure_);
    const Time now = Clock::now();
    SharedClient late;
    std::optional<Time> wake;
    for (const SharedClient& client : clients_) {
      if (!(*client.*counts)() || client->channel.is_flushed())
        continue;
      client->draining_since = client->draining_since.value_or(now);
      const Time limit =
          deadline_after(stall_timeout_, client->status.lossless ? *client->draining_since : start);
      if (now >= limit)
        late = client;
      else
        wake = std::min(wake.value_or(never), limit);
    }
    if (!wake && !late)
      return Outcome::done;
    if (interrupted_)
      return Outcome::interrupted;
    if (!wake) {
      const std::string text =
          cat("consumer ", quote(late->status.name), " has not read the end of the stream",
              " within stall-timeout, and loses it if this process exits");
      notify(Notice::Kind::warning, late.get(), text);
      if (warning)
        *warning = text;
      return Outcome::timed_out;
    }
    wait_for_change(lock, nullptr, *wake);
  }
}

void ProducerCore::resume_stream() {
  const Lock lock(*this);
  ended_ = false;
  is_suspended_ = false;
}

Producer::Outcome ProducerCore::wait_for_consumers(size_t count, Time deadline) {
  Lock lock(*this);
  while (count_clients([](const Client& c) { return c.is_joined() && c.is_ready; }) < count) {
    if (interrupted_)
      return Outcome::interrupted;
    if (Clock::now() >= deadline)
      return Outcome::timed_out;
    wait_for_change(lock, nullptr, deadline);
  }
  return Outcome::done;
}

Producer::Outcome ProducerCore::wait_for_room(Lock& lock, Need need, bool needs_gate,
                                              Time deadline) {
  for (;;) {
    if (failure_)
      throw Error(*failure_);
    SharedClient blocker;
    Time wake = deadline;
    for (const SharedClient& client : clients_) {
      if (!client->is_waited_for() || has_room(*client, need) || !client->is_joined()) {
        client->blocking_since.reset();
        continue;
      }
      const Time now = Clock::now();
      client->blocking_since = client->blocking_since.value_or(now);
      const Time limit = deadline_after(stall_timeout_, *client->blocking_since);
      if (now >= limit) {
        stall(*client);
      } else {
        blocker = client;
        wake = std::min(wake, limit);
      }
    }
    if (!blocker && (!needs_gate || last_gate_ - open_gate_ < max_closed_gates))
      return Outcome::done;
    if (interrupted_)
      return Outcome::interrupted;
    if (Clock::now() >= deadline)
      return Outcome::timed_out;
    wait_for_change(lock, blocker.get(), wake);
  }
}

void ProducerCore::wait_for_change(Lock& lock, const Client* client, Time deadline) {
  std::array<pollfd, 2> fds{
      {{publisher_wakeup_.fd(), POLLIN, 0}, {client ? client->channel.fd() : -1, POLLIN, 0}}};
  publisher_is_waiting_ = true;
  lock.wait_for(fds, deadline);
  publisher_is_waiting_ = false;
  publisher_wakeup_.clear();
}

bool ProducerCore::has_room(Client& client, Need need) {
  const auto has_credit = [&] {
    if (!client.is_joined() || client.channel.is_congested())
      return false;
    const size_t window = wire::window_for(client.requested_window, stream_ ? &*stream_ : nullptr);
    const ConsumerId id = client.status.id;
    return !need.frame || (ledger_.window_use(id).has_room(client.place_of(*need.frame),
                                                           need.is_last_slot ? 1 : window) &&
                           ledger_.may_learn_pool(id, window + max_extra_pools));
  };
  if (has_credit())
    return true;
  read(client);
  return has_credit();
}

void ProducerCore::stall(Client& client) {
  client.status.stalled = true;
  client.blocking_since.reset();
  // One that cannot take more would get one of these for every stall.
  if (!client.channel.is_congested())
    client.channel.send(wire::Stalled{static_cast<uint64_t>(stall_timeout_.count())});
  notify(Notice::Kind::warning, &client,
         cat("lossless consumer ", quote(client.status.name), " has blocked the producer for ",
             seconds(stall_timeout_), " s and is skipped until it releases a frame; ",
             "speed it up, or raise stall-timeout"));
}

void ProducerCore::set_interrupted(bool interrupted) {
  const Lock lock(*this);
  interrupted_ = interrupted;
  short_since_.reset();
  for (const SharedClient& client : clients_)
    client->blocking_since.reset();
  wake_publisher();
}

size_t ProducerCore::ready_consumers() {
  const Lock lock(*this);
  return count_clients([](const Client& c) { return c.is_joined() && c.is_ready; });
}

bool ProducerCore::has_takers() {
  const Lock lock(*this);
  return count_clients([](const Client& c) { return c.is_joined() && c.taking; }) > 0;
}

void ProducerCore::count_drops(Client& client, size_t count) {
  client.status.skipped += count;
  skipped_ += count;
}

void ProducerCore::count_frame() {
  last_frame_ = Clock::now();
  ++sequence_;
  if (sequence_ > 1 && last_frame_ - rate_since_ < rate_period)
    return;
  if (sequence_ > 1)
    rate_ = static_cast<double>(sequence_ - rate_base_) / seconds(last_frame_ - rate_since_);
  rate_since_ = last_frame_;
  rate_base_ = sequence_;
}

wire::Status ProducerCore::status() {
  const Lock lock(*this);
  read_all();
  return snapshot();
}

wire::Status ProducerCore::snapshot() {
  wire::Status status{.stream = stream_.value_or(wire::Stream{}),
                      .frames = sequence_,
                      .skipped = skipped_,
                      .copied = copied_.load(std::memory_order_relaxed),
                      .held = static_cast<uint32_t>(ledger_.held_slots()),
                      .slots = static_cast<uint32_t>(store_.slot_count()),
                      .pool_bytes = store_.bytes()};
  if (sequence_ > 0) {
    const Time now = Clock::now();
    status.last_frame_age_ns = static_cast<uint64_t>(Duration(now - last_frame_).count());
    // The last full period's rate, unless there is none yet or the frames have stopped.
    const bool is_current = rate_ > 0 && now - rate_since_ < 2 * rate_period;
    status.frames_per_second =
        is_current ? rate_
                   : static_cast<double>(sequence_ - rate_base_) / seconds(now - rate_since_ + 1ns);
  }
  for (const SharedClient& client : clients_) {
    if (!client->is_joined())
      continue;
    wire::ConsumerStatus& consumer = status.consumers.emplace_back(client->status);
    consumer.window = wire::window_for(client->requested_window, &status.stream);
    consumer.held = static_cast<uint32_t>(ledger_.holds(consumer.id));
  }
  return status;
}

}  // namespace cudaipc
