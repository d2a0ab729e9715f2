// SPDX-License-Identifier: LGPL-2.1-or-later
#include "status/survey.h"

#include <array>
#include <filesystem>

#include "os/poller.h"
#include "transport/transport.h"

namespace cudaipc {
namespace {

// Well within the usual limit of 1024 descriptors.
constexpr size_t max_asked_at_once = 256;
// An answer that came in time may be read late, after a frozen producer has used up the timeout.
constexpr int max_late_reads = 1024;

Transport ask(const std::string& address) {
  std::string absence;
  Fd socket = try_connect(Address(address), absence);
  if (!socket)
    throw Error(Errc::address, "no producer at ", quote(address), ": ", absence);
  Transport transport(std::move(socket), Transport::Role::consumer);
  transport.send(wire::Hello{.status_only = true});
  return transport;
}

wire::Status await_answer(Transport& transport, const std::string& address, Time deadline) {
  std::optional<wire::Status> status;
  const auto handle = [&]<class Message>(Message& message, Fd& /*fd*/) {
    if constexpr (std::is_same_v<Message, wire::Status>)
      status = std::move(message);
    else if constexpr (std::is_same_v<Message, wire::Refusal>)
      throw Error(Errc::refused, "refused by ", quote(address), ": ", message.reason);
    else
      throw Error(Errc::protocol, "a message other than its status");
  };
  wire::Decoder<wire::ToConsumer> decoder;
  for (int late_reads = 0; late_reads < max_late_reads;
       late_reads += Clock::now() >= deadline ? 1 : 0) {
    std::array<pollfd, 1> fds{{{transport.fd(), POLLIN, 0}}};
    wait_for(fds, deadline);
    const Transport::Input input = transport.receive(decoder, handle);
    if (status)
      return std::move(*status);
    if (input == Transport::Input::closed)
      break;
  }
  throw Error(Errc::timeout, "the producer at ", quote(address), " does not answer");
}

template <class Step>
void note_problem(Reading& reading, const Step& step) try {
  step();
} catch (const Error& error) {
  reading.problem = blamed_on("producer", error).what();
  reading.was_refused = error.code() == Errc::refused;
}

}  // namespace

wire::Status fetch_status(const std::string& address, Duration timeout) {
  Transport transport = ask(address);
  return await_answer(transport, address, deadline_after(timeout));
}

std::vector<Reading> survey(std::span<const std::string> addresses, Duration timeout) {
  std::vector<Reading> readings(addresses.size());
  for (size_t first = 0; first < readings.size(); first += max_asked_at_once) {
    std::vector<std::pair<Reading*, Transport>> asked;
    for (size_t i = first; i < std::min(readings.size(), first + max_asked_at_once); ++i) {
      readings[i].address = addresses[i];
      note_problem(readings[i], [&] { asked.emplace_back(&readings[i], ask(addresses[i])); });
    }
    const Time deadline = deadline_after(timeout);
    for (auto& question : asked) {
      Reading& reading = *question.first;
      note_problem(reading, [&] {
        reading.status = await_answer(question.second, reading.address, deadline);
      });
    }
  }
  return readings;
}

std::vector<std::string> sockets_in(const std::string& directory) try {
  std::vector<std::string> sockets;
  for (const auto& entry : std::filesystem::directory_iterator(plain_address(directory))) {
    if (std::error_code has_gone; entry.is_socket(has_gone))
      sockets.push_back(entry.path());
  }
  std::ranges::sort(sockets);
  return sockets;
} catch (const std::filesystem::filesystem_error& error) {
  throw Error(Errc::address, "cannot list ", quote(directory), ": ",
              describe_errno(error.code().value()));
}

}  // namespace cudaipc
