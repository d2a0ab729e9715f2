// SPDX-License-Identifier: LGPL-2.1-or-later
// What a consumer does with each message, on whichever thread reads it.

#include <algorithm>

#include "link/consumer_core.h"

namespace cudaipc {
namespace {

// So that a producer which floods the socket cannot keep the lock.
constexpr int max_batches_per_read = 64;
// A window of packets can last for hours, and a lossy consumer must not fall that far behind.
constexpr Duration longest_packet_wait = std::chrono::seconds(2);

template <class T, class... Options>
constexpr bool is_one_of = (std::is_same_v<T, Options> || ...);

}  // namespace

template <class Message>
void ConsumerCore::dispatch(Connection& connection, Message& message, Fd& fd) {
  const bool is_current = &connection == current_;
  if (!connection.is_listening() || std::is_same_v<Message, wire::Ignored>) {
    fd = {};
    return;
  }
  if constexpr (std::is_same_v<Message, wire::Refusal>)
    throw Error(Errc::refused, "refused by ", quote(address_.text()), ": ", message.reason);
  if (connection.is_welcomed() == std::is_same_v<Message, wire::Welcome> ||
      std::is_same_v<Message, wire::Status>)
    throw Error(Errc::protocol, "a message out of order: welcome comes first, and once");

  if constexpr (std::is_same_v<Message, wire::Welcome>) {
    connection.accept(message);
    if (is_current) {
      last_serial_ = connection.serial();
      searching_since_.reset();
      last_loss_.clear();
      notify(Notice::Kind::connected);
    }
  } else if constexpr (std::is_same_v<Message, wire::Pool>) {
    connection.accept(message, std::move(fd));
  } else if constexpr (std::is_same_v<Message, wire::Stream>) {
    connection.accept(std::move(message));
    if (is_current)
      last_stream_ = connection.stream();
  } else if constexpr (is_one_of<Message, wire::Slot, wire::Retire>) {
    connection.accept(message);
  } else if constexpr (std::is_same_v<Message, wire::Frame>) {
    on_frame(connection, message);
  } else if constexpr (std::is_same_v<Message, wire::Event>) {
    on_event(connection, message);
  } else if constexpr (std::is_same_v<Message, wire::End>) {
    on_end(connection, message);
  } else if constexpr (std::is_same_v<Message, wire::Goodbye>) {
    on_goodbye(connection, message);
  } else if constexpr (std::is_same_v<Message, wire::Stalled>) {
    notify(Notice::Kind::warning,
           cat("this lossless consumer has blocked the producer for ",
               static_cast<double>(message.timeout_ns) / 1e9,
               " s, and loses frames until it releases one; speed it up, or raise the sink's "
               "stall-timeout"));
  }
}

void ConsumerCore::read(Connection& connection) {
  try {
    const auto handle = [&](auto& message, Fd& fd) { dispatch(connection, message, fd); };
    Channel::Input input = Channel::Input::more;
    for (int i = 0; i < max_batches_per_read && input == Channel::Input::more &&
                    connection.is_listening() && !(&connection == current_ && waiting_.is_full());
         ++i)
      input = connection.channel.receive(inbox_, connection.decoder, handle);

    if (input == Channel::Input::closed) {
      on_loss(connection, "it closed the socket without a goodbye");
      connection.stop_listening();
    }
    if (input != Channel::Input::drained || connection.has_unused_pool())
      service_wakeup_.set();
  } catch (const Error& error) {
    if (&connection == current_)
      fail(blamed_on("producer", error));
    connection.stop_listening();
    service_wakeup_.set();
  }
  announce_change();
}

void ConsumerCore::on_frame(Connection& connection, wire::Frame& frame) {
  const Hold hold = connection.accept(frame);
  const uint64_t missed = connection.advance_to(frame.sequence) - 1;
  if (&connection != current_)
    return send_release({&hold, 1}, false);
  skipped_ += missed;
  waiting_.push({connection.serial(), connection.clock_offset(), connection.stream(),
                 WaitingRoom::HeldFrame{hold, std::move(frame), Clock::now()}});
  if (!options_.lossless)
    drop_stale_frames(connection);
}

void ConsumerCore::drop_stale_frames(const Connection& connection) {
  if (!taking_)
    return drop_waiting_frames(0);
  if (connection.stream()->is_raw_video())
    drop_waiting_frames(options_.buffer_size);
  // With the window full the producer would drop the newest frames, and we want those.
  while (waiting_.frames() > 1 &&
         (connection.window_is_full() ||
          (waiting_.frames() > connection.window() && waiting_.time_span() > longest_packet_wait)))
    drop_waiting_frames(waiting_.frames() - 1);
}

void ConsumerCore::on_event(Connection& connection, wire::Event& event) {
  if (&connection != current_)
    return;
  waiting_.push(
      {connection.serial(), connection.clock_offset(), connection.stream(), std::move(event)});
  if (!options_.lossless && waiting_.is_full())
    skipped_ += waiting_.shed_events();
}

void ConsumerCore::on_end(Connection& connection, const wire::End& end) {
  if (&connection != current_)
    return;
  connection.ended = true;
  skipped_ += connection.advance_to(end.last_sequence);
  if (options_.forward_eos) {
    ended_ = true;
    disconnect(end.stopping ? "stopped" : "eos");
  }
}

void ConsumerCore::on_goodbye(Connection& connection, const wire::Goodbye& goodbye) {
  if (&connection != current_)
    return;
  if (!goodbye.failure.empty()) {
    connection.ended = false;
    return on_loss(connection, goodbye.failure);
  }
  ended_ = options_.forward_eos;
  disconnect("stopped");
}

void ConsumerCore::on_loss(Connection& connection, const std::string& cause) {
  if (&connection != current_)
    return;
  if (connection.is_welcomed() && !connection.ended) {
    last_loss_ = cause;
    notify(Notice::Kind::warning,
           cat("lost the producer at ", quote(address_.text()), ": ", cause));
  }
  absence_ = "the producer closed the connection";
  disconnect(connection.ended ? "eos" : "lost");
}

// The connection lingers until its last hold is released: closing would let go of them all.
void ConsumerCore::disconnect(const char* reason, const std::string& failure) {
  service_wakeup_.set();
  Connection* connection = std::exchange(current_, nullptr);
  if (!connection)
    return;
  receiver_poller_.forget(connection->channel.fd());
  service_poller_.forget(connection->channel.fd());
  connection->channel.send(wire::Goodbye{failure});
  if (connection->is_welcomed())
    notify(Notice::Kind::disconnected, reason);
}

void ConsumerCore::fail(const Error& error) {
  if (!failure_)
    failure_ = error;
  disconnect("error", error.what());
  announce_change();
}

void ConsumerCore::notify(Notice::Kind kind, std::string text) {
  if (observer_)
    observer_({kind, std::move(text)});
}

}  // namespace cudaipc
