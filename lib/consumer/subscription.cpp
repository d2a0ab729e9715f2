// SPDX-License-Identifier: LGPL-2.1-or-later
#include "consumer/subscription.h"

#include <algorithm>

#include "os/one_library.h"
#include "slots/rate_grid.h"

namespace cudaipc {
namespace {

using Kind = ConsumerNotice::Kind;
using Memory = RouteWishes::Memory;

// So that a producer which floods the socket cannot keep the consumer's mutex.
constexpr int max_batches_per_read = 64;

template <class T, class... Options>
constexpr bool is_one_of = (std::is_same_v<T, Options> || ...);

}  // namespace

Subscription::Subscription(const ConsumerOptions& options, ConsumerNotifier& notifier)
    : options_(options),
      notifier_(notifier),
      dialer_(Address(options.address), options.connection_timeout, options.allowed_uids),
      frame_interval_(frame_interval_for(options.max_rate)),
      intake_(options, notifier) {
  check_for_another_library();
  wire::check(hello());
}

wire::Demand Subscription::demand() const {
  return {intake_.wants_frames(), frame_interval_, !options_.lossless && !options_.buffer_size};
}

wire::Hello Subscription::hello() const {
  const Memory memory = options_.wishes.memory;
  const auto [taking, frame_interval, follows_stream] = demand();
  return {.lossless = options_.lossless == true,
          .taking = taking,
          .window = options_.window,
          .name = options_.name,
          .frame_interval = frame_interval,
          .wants_downloads = memory == Memory::host,
          .wants_questions = memory == Memory::any || memory == Memory::gpu,
          .follows_stream = follows_stream,
          .wants_read_only = options_.wants_read_only && memory != Memory::host,
          .rewind_ns = last_serial_ == 0 ? static_cast<uint64_t>(options_.rewind.count()) : 0,
          .results_wait_ns = options_.results_wait_ns,
          .wants_results_only = options_.wants_results_only,
          .wants_bell = !options_.on_news};
}

// ---- Connecting and leaving ----

Time Subscription::keep_connecting() try {
  // Every producer could leave a window of frames behind, and a lossless consumer drops none.
  const bool is_behind = !current_ && intake_.is_lossless() && queue().frames() > 0;
  if (is_over() || is_behind || (current_ && current_->is_welcomed()))
    return never;
  const Time now = Clock::now();
  if (Fd socket = current_ ? Fd() : dialer_.dial(now))
    connect(Transport(std::move(socket), Transport::Role::consumer));
  return dialer_.next_deadline(now, current_ != nullptr);
} catch (const Error& error) {
  fail(error);
  return never;
}

void Subscription::connect(Transport transport) {
  transport.greet(hello());
  connections_.push_back(std::make_unique<Connection>(std::move(transport), last_serial_ + 1,
                                                      options_.window, options_.lossless == true,
                                                      options_.results_wait_ns));
  current_ = connections_.back().get();
  notifier_.watch(current_->transport.fd());
}

void Subscription::remove(const Connection& connection) {
  std::erase_if(connections_, [&](const auto& other) { return other.get() == &connection; });
}

void Subscription::disconnect(const char* reason, const std::string& failure) {
  notifier_.service().set();
  Connection* connection = std::exchange(current_, nullptr);
  if (!connection)
    return;
  notifier_.forget(connection->transport.fd());
  notifier_.wake_receiver();  // It may be polling this connection's ring.
  if (!is_over() && connection->is_welcomed())
    signal_presence(*connection, false);
  connection->is_former = true;
  connection->transport.send(wire::Goodbye{failure});
  if (connection->is_welcomed()) {
    CUDAIPC_LOG(log(), info, "disconnected: ", reason);
    notifier_.notify(Kind::disconnected, reason);
  }
}

void Subscription::leave() {
  has_ended_ = true;
  disconnect("stopped");
  intake_.clear();
  notifier_.announce(true);
}

void Subscription::fail(const Error& error) {
  if (!failure_)
    failure_ = error;
  notifier_.announce(true);
  disconnect("error", error.what());
}

void Subscription::set_taking(bool taking) {
  if (options_.lossless == true || intake_.wants_frames() == taking)
    return;
  intake_.set_taking(taking);
  send_demand();
  notifier_.announce(has_news());
}

void Subscription::set_max_rate(double max_rate) {
  frame_interval_ = frame_interval_for(max_rate);
  send_demand();
}

void Subscription::send_demand() {
  if (current_)
    current_->transport.send(demand());
  notifier_.service().set();
}

void Subscription::set_address(const std::string& address) {
  Address wanted(address);
  if (wanted.text() == dialer_.address().text())
    return;
  dialer_ = Dialer(std::move(wanted), options_.connection_timeout, options_.allowed_uids);
  disconnect("stopped");
}

// ---- The producer's messages ----

template <class Message>
[[gnu::hot]] void Subscription::dispatch(Connection& connection, Message& message, Fd& fd) {
  if (!connection.is_listening()) {
    fd = {};
    return;
  }
  if constexpr (std::is_same_v<Message, wire::Refusal>)
    throw Error(Errc::refused, "refused by ", quote(dialer_.address().text()), ": ",
                message.reason);
  if (connection.is_welcomed() == std::is_same_v<Message, wire::Welcome> ||
      std::is_same_v<Message, wire::Status>)
    throw Error(Errc::protocol, "a message out of order: welcome comes first, and once");

  if constexpr (std::is_same_v<Message, wire::Welcome>) {
    on_welcome(connection, message, std::move(fd));
  } else if constexpr (is_one_of<Message, wire::Pool, wire::Lease>) {
    connection.accept(message, std::move(fd));
  } else if constexpr (std::is_same_v<Message, wire::Ear>) {
    if (Fd ear = std::move(fd); &connection == current_)
      notifier_.watch_bell(std::move(ear));
  } else if constexpr (std::is_same_v<Message, wire::Stream>) {
    connection.accept(std::move(message));
    if (&connection == current_)
      last_stream_ = connection.stream();
  } else if constexpr (is_one_of<Message, wire::Slot, wire::Retire, wire::LeftOut>) {
    connection.accept(message);
  } else if constexpr (std::is_same_v<Message, wire::CaughtUp>) {
    if (&connection == current_)
      intake_.note_end_of_past();
  } else if constexpr (std::is_same_v<Message, wire::Terms>) {
    on_terms(connection, std::move(message));
  } else if constexpr (std::is_same_v<Message, wire::Question>) {
    if (!hello().wants_questions)
      throw Error(Errc::protocol, "a question that was not asked for");
    if (!connection.question && !goes_by_host(connection.route))
      connection.asked_after = connection.last_sequence();
    connection.question = connection.gpu = message.location;
    notifier_.service().set();
  } else if constexpr (std::is_same_v<Message, wire::Frame>) {
    intake_.add(connection.accept(message), message);
  } else if constexpr (is_one_of<Message, wire::Event, wire::Passed>) {
    intake_.add(connection, message);
  } else if constexpr (std::is_same_v<Message, wire::End>) {
    on_end(connection, message);
  } else if constexpr (std::is_same_v<Message, wire::Goodbye>) {
    on_goodbye(connection, message);
  } else if constexpr (std::is_same_v<Message, wire::Stalled>) {
    notifier_.notify(Kind::warning,
                     cat("this lossless consumer has blocked the producer for ",
                         static_cast<double>(message.timeout_ns) / 1e9,
                         " s, and loses frames until it releases one; speed it up, or raise the "
                         "sink's stall-timeout"));
  }
}

[[gnu::hot]] void Subscription::read(Connection& connection) {
  using Input = Transport::Input;
  try {
    const auto handle = [&](auto& message, Fd& fd) { dispatch(connection, message, fd); };
    const auto may_read = [&] {
      return connection.is_listening() && !(&connection == current_ && queue().is_full());
    };
    Input input = Input::more;
    for (int i = 0; i < max_batches_per_read && input == Input::more && may_read(); ++i)
      input = connection.transport.receive(connection.decoder, handle);

    if (input == Input::closed) {
      on_loss(connection, "it closed the socket without a goodbye");
      connection.stop_listening();
    }
    if (input != Input::drained || connection.has_unused_pool() ||
        connection.transport.has_found_room())
      notifier_.service().set();
  } catch (const std::exception& error) {
    connection.decoder = {};
    connection.stop_listening();
    notifier_.service().set();
    if (&connection == current_)
      fail(blamed_on("producer", Error::from(error)));
  }
  notifier_.announce(has_news());
}

[[gnu::hot]] void Subscription::check_socket(Connection& connection) {
  connection.transport.check_socket();
  if (connection.transport.has_found_room())
    notifier_.service().set();
}

[[gnu::hot]] void Subscription::update_wake() {
  if (current_)
    current_->transport.set_wake(notifier_.wake());
}

void Subscription::on_welcome(Connection& connection, const wire::Welcome& welcome, Fd ring) {
  connection.accept(welcome, std::move(ring));
  const Duration patience(std::min<uint64_t>(welcome.stall_timeout_ns, INT64_MAX / 4));
  connection.upstream = std::make_shared<const Upstream>(
      Upstream{{dialer_.address().absolute(), welcome.consumer},
               options_.lossless != false ? patience : Duration::zero(),
               replier,
               connection.serial()});
  on_terms(connection, welcome.terms);
  if (options_.wishes.memory == Memory::host)
    connection.route = Route::download;
  if (&connection != current_)
    return;
  intake_.start_in_the_past(welcome.starts_in_the_past,
                            Duration(std::min<uint64_t>(welcome.history_ns, INT64_MAX / 4)));
  if (hello().rewind_ns > welcome.history_ns) {
    notifier_.notify(Kind::warning,
                     cat("rewind is ", seconds(options_.rewind), " s, and the producer keeps only ",
                         seconds(Duration(welcome.history_ns)), " s; raise its history"));
  }
  last_serial_ = connection.serial();
  dialer_.found();
  CUDAIPC_LOG(log(), info, "connected to ", quote(dialer_.address().text()));
  notifier_.notify(Kind::connected);
  signal_presence(connection, true);
}

void Subscription::signal_presence(Connection& connection, bool is_there) {
  if (!options_.wants_results_only)
    return;
  wire::Event signal = wire::event_of(PresenceSignal{is_there});
  intake_.add(connection, signal);
  notifier_.announce(true);
}

void Subscription::on_terms(Connection& connection, wire::Terms terms) {
  // The ids of another user namespace mean nothing here.
  if (terms.uid != geteuid())
    terms.readers = {.owner = geteuid(), .uids = {geteuid()}};
  connection.terms = std::make_shared<const wire::Terms>(std::move(terms));
  if (&connection == current_) {
    terms_ = connection.terms;
    intake_.set_lossless(terms_->lossless);
  }
}

void Subscription::on_end(Connection& connection, const wire::End& end) {
  if (&connection != current_)
    return;
  connection.ended = true;
  intake_.count_missed(connection, end.last_sequence);
  signal_presence(connection, false);
  if (options_.forward_eos) {
    has_ended_ = true;
    disconnect(end.stopping ? "stopped" : "eos");
  }
}

void Subscription::on_goodbye(Connection& connection, const wire::Goodbye& goodbye) {
  if (&connection != current_)
    return;
  if (!goodbye.failure.empty()) {
    connection.ended = false;
    return on_loss(connection, goodbye.failure);
  }
  has_ended_ = options_.forward_eos;
  disconnect("stopped");
}

void Subscription::on_loss(Connection& connection, const std::string& cause) {
  if (&connection != current_)
    return;
  const bool is_a_loss = connection.is_welcomed() && !connection.ended;
  dialer_.lost(is_a_loss ? cause : "");
  if (is_a_loss) {
    notifier_.notify(Kind::warning,
                     cat("lost the producer at ", quote(dialer_.address().text()), ": ", cause));
  }
  disconnect(connection.ended ? "eos" : "lost");
}

// ---- Routes ----

[[gnu::hot]] std::optional<Location> Subscription::question() const {
  for (const auto& connection : connections_) {
    if (connection->question && (connection.get() == current_ || connection->holds() > 0))
      return connection->question;
  }
  return std::nullopt;
}

void Subscription::answer(const Location& gpu, const Router::Verdict& verdict) {
  for (const auto& connection : connections_) {
    if (connection->question != gpu)
      continue;
    connection->question.reset();
    if (!goes_by_host(connection->route))
      connection->route = verdict.route;
    connection->transport.send(wire::Answer{gpu.gpu, verdict.route});
    notifier_.service().set();
  }
  if (verdict.route == Route::in_place)
    return;
  route_warning_ =
      cat(verdict.obstacle, ", so each is copied ",
          verdict.route == Route::peer ? "from GPU to GPU" : "through host memory",
          "; use that GPU to have them in place",
          verdict.route == Route::download ? ", or set backend=host if this is intended" : "");
}

// ---- Handing over ----

[[gnu::hot]] std::optional<Intake::Next> Subscription::take_next() {
  const bool was_full = queue().is_full();
  const std::optional<Intake::Next> next = intake_.take_next();
  const auto* held =
      next ? std::get_if<DeliveryQueue::HeldFrame>(&next->arrival->content) : nullptr;
  if (held && held->hold.is_rerouted && !route_warning_.empty() &&
      !std::exchange(has_warned_of_route_, true))
    notifier_.notify(Kind::warning, route_warning_);
  // The service thread may be waiting for room to read into, or for its turn to reconnect.
  if (was_full || (!current_ && queue().frames() == 0))
    notifier_.service().set();
  notifier_.announce(has_news());
  return next;
}

bool Subscription::send(const wire::ToProducer& message) {
  const size_t size = std::visit([](const auto& body) { return wire::size_of(body); }, message);
  if (!current_ || !current_->transport.backlog().fits(size))
    return false;
  std::visit([this](const auto& body) { current_->transport.send(body); }, message);
  if (!current_->transport.is_quiet())
    notifier_.service().set();
  return true;
}

}  // namespace cudaipc
