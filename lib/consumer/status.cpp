// SPDX-License-Identifier: LGPL-2.1-or-later
#include <array>

#include "consumer/consumer.h"
#include "os/poller.h"

namespace cudaipc {

wire::Status fetch_status(const std::string& address, Duration timeout) {
  const Time deadline = deadline_after(timeout);
  std::string absence;
  Fd socket = try_connect(Address(address), absence);
  if (!socket)
    throw Error(Errc::address, "no producer at ", quote(address), ": ", absence);
  Transport transport(std::move(socket));
  transport.send(wire::with_our_versions({.status_only = true}));

  std::optional<wire::Status> status;
  const auto handle = [&]<class Message>(Message& message, Fd& /*fd*/) {
    if constexpr (std::is_same_v<Message, wire::Status>)
      status = std::move(message);
    else if constexpr (std::is_same_v<Message, wire::Refusal>)
      throw Error(Errc::refused, "refused by ", quote(address), ": ", message.reason);
    else if constexpr (!std::is_same_v<Message, wire::Ignored> &&
                       !std::is_same_v<Message, wire::Welcome>)
      throw Error(Errc::protocol, "a message other than its status");
  };
  Inbox inbox;
  wire::Decoder<wire::ToConsumer> decoder;
  for (;;) {
    std::array<pollfd, 1> fds{{{transport.fd(), POLLIN, 0}}};
    wait_for(fds, deadline);
    const Transport::Input input = transport.receive(inbox, decoder, handle);
    if (status)
      return std::move(*status);
    if (input == Transport::Input::closed || Clock::now() >= deadline)
      throw Error(Errc::timeout, "the producer at ", quote(address), " does not answer");
  }
}

}  // namespace cudaipc
