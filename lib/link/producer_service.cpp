// SPDX-License-Identifier: LGPL-2.1-or-later
// The service thread's side of a producer: accepting, reading what consumers send, and retiring.

#include <algorithm>

#include "link/producer_core.h"

namespace cudaipc {
namespace {

using namespace std::chrono_literals;

// While frames flow the publisher reads the releases. The service thread then looks in only this
// often, instead of waking for each.
constexpr Duration nap = 50ms;
constexpr Duration hello_timeout = 5s;
constexpr Duration paused_joiner_grace = 1s;
constexpr size_t max_greeting_clients = 128;
// So that a consumer which floods its socket cannot keep the lock.
constexpr int max_batches_per_read = 8;

}  // namespace

ProducerCore::ProducerCore(Producer::Options options)
    : stall_timeout_(options.stall_timeout),
      observer_(std::move(options.observer)),
      doorman_(std::in_place, Address(options.address), std::move(options.admission)) {}

void ProducerCore::Lock::unlock() {
  const auto dead_pools = core_.settle();
  core_.mutex_.unlock();
}

void ProducerCore::Lock::wait_for(std::span<pollfd> fds, Time deadline) {
  unlock();
  cudaipc::wait_for(fds, deadline);
  core_.mutex_.lock();
}

bool ProducerCore::stop() {
  fences_.finish();
  const Lock lock(*this);
  doorman_.reset();
  store_.close_all();
  ledger_is_unsettled_ = true;
  for (const SharedClient& client : clients_) {
    if (client->is_joined()) {
      if (!client->was_told_end)
        client->channel.send(wire::End{sequence_, true});
      client->channel.send(wire::Goodbye{});
    }
    read(*client);
    leave(*client, client->is_in_ledger() ? Client::Phase::lingering : Client::Phase::closed,
          "the producer stopped");
  }
  observer_ = nullptr;
  service_wakeup_.set();
  return count_clients([](const Client& c) { return c.is_in_ledger(); }) == 0;
}

void ProducerCore::serve() {
  Lock lock(*this);
  while (doorman_ || count_clients([](const Client& c) { return c.is_in_ledger(); }) > 0)
    serve_once(lock);
}

void ProducerCore::serve_once(Lock& lock) {
  Time now = Clock::now();
  const bool napping = std::exchange(sequence_seen_by_service_, sequence_) != sequence_;
  Time deadline = std::min(napping ? now + nap : never,  //
                           doorman_ ? doorman_->next_deadline(now) : never);

  // The copy keeps the sockets open while they are polled.
  const std::vector<SharedClient> polled = clients_;
  std::vector<pollfd> fds;
  for (const SharedClient& client : polled) {
    const bool publisher_reads = napping && client->is_joined() && client->taking;
    const int events = (publisher_reads ? POLLRDHUP : POLLIN) |  //
                       (client->channel.needs_room() ? POLLOUT : 0);
    fds.push_back({client->channel.fd(), static_cast<short>(events), 0});
    client->room_is_watched = client->channel.needs_room();
    deadline = std::min(deadline, client->deadline);
  }
  fds.push_back({service_wakeup_.fd(), POLLIN, 0});
  fds.push_back({doorman_ ? doorman_->fd(now) : -1, POLLIN, 0});

  polls_door_ = doorman_.has_value();
  lock.wait_for(fds, deadline);
  polls_door_ = false;
  polls_door_.notify_all();
  service_wakeup_.clear();

  now = Clock::now();
  if (fds.back().revents)
    accept();
  // A consumer that restarts must not be refused for the place that it has just given up.
  if (count_clients([](const Client& c) { return c.phase == Client::Phase::greeting; }) > 0)
    read_all();
  for (size_t i = 0; i < polled.size(); ++i) {
    Client& client = *polled[i];
    if (fds[i].revents) {
      client.channel.flush();
      read(client);
      if (client.is_joined() && client.lacks_state)
        catch_up(client);
      wake_publisher();
    }
    check_deadline(client, now);
  }
}

void ProducerCore::accept() try {
  for (size_t i = 0; doorman_ && i < max_greeting_clients; ++i) {
    Fd socket = doorman_->accept();
    if (!socket)
      return;
    const uid_t uid = peer_uid(socket.get());
    Client& client = *clients_.emplace_back(std::make_shared<Client>(std::move(socket)));
    client.status.id = ++last_client_;
    client.status.uid = uid;
    client.deadline = Clock::now() + hello_timeout;
    client.channel.open(open_gate_);
    if (const auto objection = doorman_->objection_to(uid))
      refuse(client, *objection);

    const auto is_greeting = [](const Client& c) { return c.phase == Client::Phase::greeting; };
    if (count_clients(is_greeting) > max_greeting_clients) {
      refuse(**std::ranges::find_if(clients_, [&](const auto& c) { return is_greeting(*c); }),
             "too many connections that say no hello");
    }
  }
} catch (const Error& error) {
  notify(Notice::Kind::warning, nullptr, error.what());
}

void ProducerCore::check_deadline(Client& client, Time now) {
  if (client.phase == Client::Phase::informed &&
      (client.channel.is_flushed() || now >= client.deadline))
    leave(client, Client::Phase::closed, {});
  if (now < client.deadline)
    return;
  client.deadline = never;
  if (client.phase == Client::Phase::greeting)
    refuse(client, cat("no hello within ", seconds(hello_timeout), " s"));
  else if (client.is_joined())
    mark_ready(client);
}

void ProducerCore::read_all() {
  last_read_ = Clock::now();
  for (const SharedClient& client : clients_) {
    if (client->is_in_ledger())
      read(*client);
  }
}

void ProducerCore::read(Client& client) try {
  const auto dispatch = [&]<class Message>(Message& message, Fd& /*fd*/) {
    if (client.phase == Client::Phase::closed || client.phase == Client::Phase::informed)
      return;
    if ((client.phase == Client::Phase::greeting) != std::is_same_v<Message, wire::Hello>)
      throw Error(Errc::protocol, "a message out of order: hello comes first, and once");
    handle(client, message);
  };
  Channel::Input input = Channel::Input::more;
  for (int i = 0; i < max_batches_per_read && input == Channel::Input::more &&
                  client.phase != Client::Phase::closed;
       ++i)
    input = client.channel.receive(inbox_, client.decoder, dispatch);
  if (input == Channel::Input::closed)
    leave(client, Client::Phase::closed, "lost");
  else if (input == Channel::Input::more)
    service_wakeup_.set();  // It ends the nap, and reads the rest.
} catch (const Error& error) {
  refuse(client, blamed_on("consumer", error).what());
}

void ProducerCore::handle(Client& client, const wire::Hello& hello) {
  client.status.name = hello.name;
  // The consumer tries again, until its connection timeout.
  if (!doorman_ || (is_suspended_ && !hello.status_only))
    return leave(client, Client::Phase::closed, {});
  const size_t joined = count_clients([](const Client& c) { return c.is_joined(); });
  if (const auto objection = doorman_->objection_to(hello, joined))
    return refuse(client, *objection);
  const wire::Version version = wire::version_for(hello);
  const wire::Features features = hello.features & wire::feature::all;
  // In version 1 a status comes with no welcome.
  if (!hello.status_only || version >= 2)
    client.channel.send(wire::Welcome{version, sequence_, monotonic_epoch_ns(), features});
  client.channel.set_version(version);
  if (hello.status_only) {
    client.channel.send(snapshot());
    client.phase = Client::Phase::informed;
    return;
  }

  client.phase = Client::Phase::joined;
  client.status.lossless = hello.lossless;
  client.requested_window = hello.window;
  client.takes_packets = (features & wire::feature::packets) != 0;
  client.taking = hello.taking || hello.lossless;
  client.deadline = Clock::now() + paused_joiner_grace;
  ledger_.add_consumer(client.status.id);
  catch_up(client);
  client.was_told_end = ended_;
  if (ended_)
    client.channel.send(wire::End{sequence_});
  notify(Notice::Kind::joined, &client);
  if (client.taking)
    mark_ready(client);
}

void ProducerCore::handle(Client& client, const wire::Release& release) {
  for (const Sequence sequence : release.sequences) {
    if (!ledger_.release(client.status.id, sequence))
      throw Error(Errc::protocol, "a release of frame ", sequence, ", which it does not hold");
    client.status.stalled = false;
    // It may take many packets to make room, and a consumer that releases them is not stalled.
    client.blocking_since = client.draining_since = std::nullopt;
    if (client.status.lossless)
      short_since_.reset();
  }
  if (release.dropped)
    count_drops(client, release.sequences.size());
  wake_publisher();
}

void ProducerCore::handle(Client& client, const wire::LetGo& let_go) {
  if (!ledger_.let_go(client.status.id, let_go.pool))
    throw Error(Errc::protocol, "a let-go of a pool that is unknown, in use or not retired");
  ledger_is_unsettled_ = true;
  wake_publisher();
}

void ProducerCore::handle(Client& client, const wire::Demand& demand) {
  client.taking = demand.taking || client.status.lossless;
  if (client.taking)
    mark_ready(client);
  else
    service_wakeup_.set();  // The publisher will not be reading its next demand.
}

void ProducerCore::handle(Client& client, wire::Event& event) {
  notify(Notice::Kind::event, &client, {}, std::move(event));
}

void ProducerCore::handle(Client& client, const wire::Goodbye& goodbye) {
  leave(client, Client::Phase::lingering, goodbye.failure.empty() ? "stopped" : goodbye.failure);
}

void ProducerCore::mark_ready(Client& client) {
  client.deadline = never;
  if (std::exchange(client.is_ready, true))
    return;
  notify(Notice::Kind::ready, &client);
  wake_publisher();
}

void ProducerCore::refuse(Client& client, const std::string& reason) {
  client.channel.send_last(wire::Refusal{reason});
  const std::string who = client.status.name.empty() ? cat("a consumer of uid ", client.status.uid)
                                                     : cat("consumer ", quote(client.status.name));
  notify(Notice::Kind::warning, &client, cat("refused ", who, ": ", reason));
  leave(client, Client::Phase::closed, reason);
}

void ProducerCore::leave(Client& client, Client::Phase phase, const std::string& reason) {
  if (client.phase == Client::Phase::closed)
    return;
  if (client.is_joined())
    notify(Notice::Kind::left, &client, reason);
  if (phase == Client::Phase::closed && client.is_in_ledger()) {
    ledger_.remove_consumer(client.status.id);
    store_.trim();
  }
  if (phase == Client::Phase::closed)
    client.channel.stop_sending();  // The backlog may refer to a pool that is about to die.
  client.phase = phase;
  client.deadline = never;
  ledger_is_unsettled_ = true;
  service_wakeup_.set();
  wake_publisher();
}

std::vector<std::unique_ptr<Store::Pool>> ProducerCore::settle() {
  std::vector<std::unique_ptr<Store::Pool>> dead;
  if (std::exchange(ledger_is_unsettled_, false)) {
    std::erase_if(clients_, [](const auto& c) { return c->phase == Client::Phase::closed; });
    const Ledger::Settlement settlement = ledger_.settle();
    for (const auto& retirement : settlement.retirements) {
      const auto is_addressee = [&](const auto& c) { return c->status.id == retirement.first; };
      (*std::ranges::find_if(clients_, is_addressee))
          ->channel.send(wire::Retire{retirement.second});
    }
    for (const PoolId pool : settlement.dead)
      dead.push_back(store_.remove(pool));
  }

  for (const SharedClient& client : clients_) {
    // It has done no wrong, so the frames that it holds stay its own until it closes.
    if (const std::optional<Error> failure = client->channel.take_failure()) {
      client->channel.send_last(wire::Refusal{cat("the producer ", failure->what())});
      notify(Notice::Kind::warning, client.get(), failure->what());
      leave(*client, client->is_in_ledger() ? Client::Phase::lingering : Client::Phase::closed,
            failure->what());
    }
    if (client->channel.needs_room() && !client->room_is_watched)
      service_wakeup_.set();
  }
  return dead;
}

void ProducerCore::notify(Notice::Kind kind, const Client* client, std::string text,
                          wire::Event event) {
  if (observer_) {
    observer_({kind, client ? client->status : wire::ConsumerStatus{}, std::move(text),
               std::move(event)});
  }
}

void ProducerCore::wake_publisher() {
  if (publisher_is_waiting_)
    publisher_wakeup_.set();
}

size_t ProducerCore::count_clients(bool (*predicate)(const Client&)) const {
  return static_cast<size_t>(
      std::ranges::count_if(clients_, [&](const auto& client) { return predicate(*client); }));
}

}  // namespace cudaipc
