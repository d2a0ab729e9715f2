// SPDX-License-Identifier: LGPL-2.1-or-later
#include "link/doorman.h"

#include <algorithm>
#include <charconv>

#include "link/channel.h"

namespace cudaipc {

using namespace std::chrono_literals;

std::vector<uid_t> parse_uids(std::string_view text) {
  constexpr std::string_view separators = ",; \t<>{}";
  std::vector<uid_t> uids;
  for (size_t at = text.find_first_not_of(separators); at != std::string_view::npos;) {
    const std::string_view word = text.substr(at, text.find_first_of(separators, at) - at);
    const char* end = word.data() + word.size();
    const auto [stop, failure] = std::from_chars(word.data(), end, uids.emplace_back());
    if (failure != std::errc() || stop != end) {
      throw Error(Errc::invalid, "allowed-uids has ", quote(word),
                  ", which is not a numeric uid; write it like 1000,1001");
    }
    at = text.find_first_not_of(separators, at + word.size());
  }
  return uids;
}

Doorman::Doorman(const Address& address, Admission rules)
    : rules_(std::move(rules)),
      is_abstract_(address.is_abstract()),
      socket_(address, rules_.perms),
      reserve_(make_socket()) {}

Fd Doorman::accept() {
  const auto next = [this] {
    return Fd(accept4(socket_.fd(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
  };
  if (Fd connection = next())
    return connection;
  const int number = errno;
  if (number == EAGAIN || number == ECONNABORTED || number == EINTR)
    return {};

  const std::string reason = cat("the producer cannot accept a consumer: ", describe_errno(number));
  reserve_ = {};
  Fd connection = next();
  const bool turned_away = static_cast<bool>(connection);
  if (turned_away)
    Channel(std::move(connection)).send_last(wire::Refusal{reason});
  else if (errno != EAGAIN)
    rest_until_ = Clock::now() + 100ms;
  reserve_ = Fd(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0));
  if (turned_away)
    throw Error(Errc::system, reason);
  return {};
}

std::optional<std::string> Doorman::objection_to(uid_t uid) const {
  // An abstract socket has no mode to keep anyone out.
  const bool everyone = rules_.allowed_uids.empty() && !is_abstract_;
  if (everyone || uid == geteuid() || std::ranges::count(rules_.allowed_uids, uid) > 0)
    return std::nullopt;
  return cat("uid ", uid, " is not allowed; add it to the sink's allowed-uids");
}

std::optional<std::string> Doorman::objection_to(const wire::Hello& hello, size_t clients) const {
  if (hello.oldest_version > wire::newest_version || hello.newest_version < wire::oldest_version) {
    return cat("the producer speaks protocol version ", wire::oldest_version, " to ",
               wire::newest_version, ", and the consumer ", hello.oldest_version, " to ",
               hello.newest_version, "; update the older one");
  }
  if (hello.status_only)
    return std::nullopt;
  if (hello.lossless && !rules_.allow_lossless)
    return "lossless consumers are not allowed; set lossless=false, or the sink's allow-lossless";
  if (clients >= rules_.max_clients) {
    return cat("the producer has reached max-clients=", rules_.max_clients,
               "; raise it or stop another consumer");
  }
  return std::nullopt;
}

}  // namespace cudaipc
