// SPDX-License-Identifier: LGPL-2.1-or-later
#include "consumer/subscription.h"

#include <algorithm>

#include "os/one_library.h"
#include "slots/frame_thinner.h"

namespace cudaipc {
namespace {

using Kind = ConsumerNotice::Kind;
using Memory = RouteWishes::Memory;

// So that a producer which floods the socket cannot keep the consumer's mutex.
constexpr int max_batches_per_read = 64;
// A window of packets can last for hours, and a lossy consumer must not fall that far behind.
constexpr Duration longest_packet_wait = std::chrono::seconds(2);

template <class T, class... Options>
constexpr bool is_one_of = (std::is_same_v<T, Options> || ...);

}  // namespace

Subscription::Subscription(const ConsumerOptions& options, ConsumerNotifier& notifier)
    : options_(options),
      notifier_(notifier),
      dialer_(Address(options.address), options.connection_timeout),
      is_taking_(options.taking || options.lossless) {
  check_for_another_library();
  wire::check(hello());
}

wire::Hello Subscription::hello() const {
  const Memory memory = options_.wishes.memory;
  return {.lossless = options_.lossless,
          .taking = is_taking_,
          .window = options_.window,
          .name = options_.name,
          .frame_interval = frame_interval_for(options_.max_rate),
          .wants_downloads = memory == Memory::host,
          .wants_questions = memory == Memory::any || memory == Memory::gpu};
}

// ---- Connecting and leaving ----

Time Subscription::keep_connecting() try {
  // Every producer could leave a window of frames behind, and a lossless consumer drops none.
  const bool is_behind = !current_ && options_.lossless && queue_.frames() > 0;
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
  connections_.push_back(
      std::make_unique<Connection>(std::move(transport), last_serial_ + 1, options_.window));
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
  connection->transport.send(wire::Goodbye{failure});
  if (connection->is_welcomed()) {
    CUDAIPC_LOG(log(), info, "disconnected: ", reason);
    notifier_.notify(Kind::disconnected, reason);
  }
}

void Subscription::leave() {
  has_ended_ = true;
  disconnect("stopped");
  // Frames that nobody asked for are no drop.
  while (queue_.frames() > 0) {
    const Hold unwanted = queue_.remove_oldest_frame();
    release({&unwanted, 1}, false);
  }
  queue_ = {};
  notifier_.announce(true);
}

void Subscription::fail(const Error& error) {
  if (!failure_)
    failure_ = error;
  notifier_.announce(true);
  disconnect("error", error.what());
}

void Subscription::set_taking(bool taking) {
  if (options_.lossless || std::exchange(is_taking_, taking) == taking)
    return;
  if (current_)
    current_->transport.send(wire::Demand{taking});
  if (!taking)
    drop_waiting_frames(0, "the consumer has paused");
  notifier_.service().set();
  notifier_.announce(has_news());
}

// ---- The producer's messages ----

template <class Message>
void Subscription::dispatch(Connection& connection, Message& message, Fd& fd) {
  if (!connection.is_listening()) {
    fd = {};
    return;
  }
  if constexpr (std::is_same_v<Message, wire::Refusal>)
    throw Error(Errc::refused, "refused by ", quote(options_.address), ": ", message.reason);
  if (connection.is_welcomed() == std::is_same_v<Message, wire::Welcome> ||
      std::is_same_v<Message, wire::Status>)
    throw Error(Errc::protocol, "a message out of order: welcome comes first, and once");

  if constexpr (std::is_same_v<Message, wire::Welcome>) {
    on_welcome(connection, message, std::move(fd));
  } else if constexpr (is_one_of<Message, wire::Pool, wire::Lease>) {
    connection.accept(message, std::move(fd));
  } else if constexpr (std::is_same_v<Message, wire::Stream>) {
    connection.accept(std::move(message));
    if (&connection == current_)
      last_stream_ = connection.stream();
  } else if constexpr (is_one_of<Message, wire::Slot, wire::Retire, wire::LeftOut>) {
    connection.accept(message);
  } else if constexpr (std::is_same_v<Message, wire::Question>) {
    if (!hello().wants_questions)
      throw Error(Errc::protocol, "a question that was not asked for");
    if (!connection.question && !goes_by_host(connection.route))
      connection.asked_after = connection.last_sequence();
    connection.question = connection.gpu = message.location;
    notifier_.service().set();
  } else if constexpr (std::is_same_v<Message, wire::Frame>) {
    on_frame(connection, message);
  } else if constexpr (std::is_same_v<Message, wire::Event>) {
    on_event(connection, message);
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
      return connection.is_listening() && !(&connection == current_ && queue_.is_full());
    };
    Input input = Input::more;
    for (int i = 0; i < max_batches_per_read && input == Input::more && may_read(); ++i)
      input = connection.transport.receive(inbox_, connection.decoder, handle);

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
  connection.transport.check_socket(inbox_);
  if (connection.transport.has_found_room())
    notifier_.service().set();
}

[[gnu::hot]] void Subscription::update_wake() {
  if (current_)
    current_->transport.set_wake(notifier_.needs_bell() ? Wake::always : Wake::never);
}

void Subscription::on_welcome(Connection& connection, const wire::Welcome& welcome, Fd ring) {
  connection.accept(welcome, std::move(ring));
  connection.upstream = std::make_shared<const wire::Upstream>(
      wire::Upstream{Address(options_.address).absolute(), welcome.consumer});
  if (options_.wishes.memory == Memory::host)
    connection.route = Route::download;
  if (&connection != current_)
    return;
  last_serial_ = connection.serial();
  dialer_.found();
  CUDAIPC_LOG(log(), info, "connected to ", quote(options_.address));
  notifier_.notify(Kind::connected);
}

[[gnu::hot]] void Subscription::on_frame(Connection& connection, wire::Frame& frame) {
  const Hold hold = connection.accept(frame);
  const uint64_t missed = connection.advance_to(frame.sequence) - 1;
  if (&connection != current_)
    return release({&hold, 1}, false);
  const wire::LeftOut left_out = std::exchange(connection.left_out, {});
  const uint64_t unwanted = std::min(missed, left_out.frames);
  count_missed(missed - unwanted);
  const wire::Sequence previous = frame.sequence - 1 - (left_out.is_a_gap ? 0 : unwanted);
  CUDAIPC_LOG(log(), trace, "frame ", frame.sequence, " has arrived in slot ", frame.slot,
              ", behind ", queue_.frames(), " others");
  try {
    queue_.push({connection.serial(), connection.clock_offset(), connection.stream(),
                 DeliveryQueue::HeldFrame{hold, std::move(frame), previous}});
  } catch (const std::bad_alloc&) {
    drop(hold, "memory has run out");
    throw;
  }
  if (!options_.lossless)
    drop_stale_frames(connection);
}

void Subscription::on_event(Connection& connection, wire::Event& event) {
  if (&connection != current_)
    return;
  queue_.push(
      {connection.serial(), connection.clock_offset(), connection.stream(), std::move(event)});
  if (options_.lossless || !queue_.is_full())
    return;
  const size_t lost = queue_.shed_events();
  skipped_ += lost;
  CUDAIPC_LOG(log(), debug, lost, " events are dropped: too many are waiting");
}

void Subscription::on_end(Connection& connection, const wire::End& end) {
  if (&connection != current_)
    return;
  connection.ended = true;
  const uint64_t missed = connection.advance_to(end.last_sequence);
  count_missed(missed - std::min(missed, std::exchange(connection.left_out, {}).frames));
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
                     cat("lost the producer at ", quote(options_.address), ": ", cause));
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

void Subscription::warn_of_route() {
  if (!route_warning_.empty() && !std::exchange(has_warned_of_route_, true))
    notifier_.notify(Kind::warning, route_warning_);
}

// ---- Handing over, dropping and releasing ----

[[gnu::hot]] std::optional<Subscription::Next> Subscription::take_next() {
  const bool was_full = queue_.is_full();
  std::optional<Next> next;
  while (!next && !queue_.empty()) {
    next = {&queue_.pop()};
    auto* held = std::get_if<DeliveryQueue::HeldFrame>(&next->arrival->content);
    if (!held)
      break;
    Hold& hold = held->hold;
    Connection& connection = *hold.connection;
    next->follows_gap = held->previous != connection.last_delivered;
    const bool is_out_of_reach =
        hold.is_on_gpu && goes_by_host(connection.route) && hold.sequence > connection.asked_after;
    if (is_out_of_reach || (next->follows_gap && held->description.dependent)) {
      drop(hold, is_out_of_reach ? "it was sent in place before the producer had our answer"
                                 : "it needs an earlier frame, so we wait for a key frame");
      *next->arrival = {};
      next.reset();
      continue;
    }
    next->is_first = std::exchange(connection.last_delivered, hold.sequence) == 0;
    hold.is_rerouted |= hold.is_on_gpu && connection.route == Route::peer;
    if (hold.is_rerouted)
      warn_of_route();
    connection.lend(hold);
    tell_frames_kept(connection);
    const bool is_packet = hold.shared != wire::no_slot;
    next->fills_window = connection.lent().places() >= connection.window() / (is_packet ? 2 : 1);
    ++frames_;
    CUDAIPC_LOG(log(), trace, "frame ", hold.sequence, " is received");
  }
  // The service thread may be waiting for room to read into, or for its turn to reconnect.
  if (was_full || (!current_ && queue_.frames() == 0))
    notifier_.service().set();
  notifier_.announce(has_news());
  return next;
}

// A stage that forwards to us waits for our releases only while we have more frames than that.
[[gnu::hot]] void Subscription::tell_frames_kept(Connection& connection) {
  const size_t kept = connection.lent().frames() - connection.forwarded;
  connection.most_kept = std::max(connection.most_kept, kept);
  if (options_.lossless && kept > connection.frames_kept && connection.has_had_forwarded_pool()) {
    connection.transport.send(wire::Keeping{connection.frames_kept = kept});
    if (!connection.transport.is_quiet())
      notifier_.service().set();
  }
}

[[gnu::hot]] void Subscription::release(std::span<const Hold> holds, bool dropped) {
  const Time now = Clock::now();
  release_message_.dropped = dropped;
  while (!holds.empty()) {
    Connection& connection = *holds.front().connection;
    release_message_.sequences.clear();
    release_message_.held_ns = 0;
    release_message_.fence_waits = std::exchange(connection.fence_waits, {});
    for (; !holds.empty() && holds.front().connection == &connection; holds = holds.subspan(1)) {
      release_message_.sequences.push_back(holds.front().sequence);
      release_message_.held_ns +=
          static_cast<uint64_t>(Duration(now - holds.front().arrived).count());
      connection.drop(holds.front());
      CUDAIPC_LOG(log(), trace, "frame ", holds.front().sequence, " is released");
    }
    connection.transport.send(release_message_);
    if (&connection != current_ || connection.has_unused_pool() || !connection.transport.is_quiet())
      notifier_.service().set();
  }
}

[[gnu::hot]] void Subscription::count_missed(uint64_t count) {
  skipped_ += count;
  if (count > 0)
    CUDAIPC_LOG(log(), debug, "the producer has dropped ", count, " frames; its log says why");
}

void Subscription::drop(const Hold& hold, const char* why) {
  CUDAIPC_LOG(log(), debug, "frame ", hold.sequence, " is dropped: ", why);
  ++skipped_;
  release({&hold, 1}, true);
}

void Subscription::drop_waiting_frames(size_t keep, const char* why) {
  while (queue_.frames() > keep)
    drop(queue_.remove_oldest_frame(), why);
}

[[gnu::hot]] void Subscription::drop_stale_frames(const Connection& connection) {
  if (!is_taking_)
    return drop_waiting_frames(0, "the consumer is paused");
  if (connection.stream()->is_raw())
    drop_waiting_frames(options_.buffer_size, "newer ones fill buffer-size");
  // With the window full the producer would drop the newest frames, and we want those.
  while (queue_.frames() > 1 && connection.window_is_full())
    drop(queue_.remove_oldest_frame(), "newer ones fill the window");
  while (queue_.frames() > connection.window() && queue_.time_span() > longest_packet_wait)
    drop(queue_.remove_oldest_frame(), "it has waited for 2 s");
}

}  // namespace cudaipc
