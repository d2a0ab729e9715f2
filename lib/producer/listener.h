// SPDX-License-Identifier: LGPL-2.1-or-later
// Keeps a producer's address open, and accepts connections on it.
#pragma once

#include <sys/stat.h>
#include <algorithm>
#include <filesystem>
#include "os/clock.h"
#include "os/socket_file.h"
#include "producer/admission.h"
#include "transport/transport.h"

namespace cudaipc {

// Not thread-safe, and never blocks.
class Listener {
 public:
  Listener(const Address& address, const Admission& rules)
      : address_(address),
        socket_(address, rules.perms.value_or((address.directory_mode() & S_ISGID) ? 0660 : 0600),
                !rules.perms && !rules.allowed_uids.empty()),
        path_(real_path(address)),
        spare_(make_socket()),
        next_check_(address.is_abstract() ? never : Clock::now() + file_check_period) {}

  const Address& address() const { return address_; }

  // Whom the modes of the socket and of its directory let connect, however that is mounted.
  wire::Readers readers() const {
    wire::Readers all{.mode = wire::Readers::Mode::everyone};
    if (!address_.is_abstract()) {
      narrow(all, path_, S_IWOTH, S_IWGRP);
      narrow(all, path_.parent_path(), S_IXOTH, S_IXGRP);
    }
    return all;
  }

  // Those of `readers` whom the directories above let through too.
  wire::Readers able_to_reach(wire::Readers readers) const {
    for (std::filesystem::path at = path_; at.has_relative_path();)
      narrow(readers, at = at.parent_path(), S_IXOTH, S_IXGRP);
    return readers;
  }

  // The listening socket, or -1 while accepting fails and polling it would spin.
  int fd(Time now) const { return now < rest_until_ ? -1 : socket_.fd(); }
  // When to call fd() and check_file() again.
  Time next_deadline(Time now) const {
    return std::min(next_check_, now < rest_until_ ? rest_until_ : never);
  }

  // The next connection, or none. Throws after turning one away for lack of descriptors.
  Fd accept() {
    const auto next = [this] {
      return Fd(accept4(socket_.fd(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
    };
    if (Fd connection = next()) {
      if (takes_from_the_reserve(connection))
        throw turn_away(std::move(connection), EMFILE);
      return connection;
    }
    const int number = errno;
    if (number == EAGAIN || number == ECONNABORTED || number == EINTR)
      return {};

    spare_ = {};
    std::optional<Error> refusal;
    if (Fd connection = next())
      refusal = turn_away(std::move(connection), number);
    else if (errno != EAGAIN)
      rest_until_ = Clock::now() + rest_after_failure;
    spare_ = Fd(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0));
    if (refusal)
      throw Error(*refusal);
    return {};
  }

  // Listens again if the socket file has been removed. Returns a warning, or nothing.
  std::string check_file(Time now) {
    if (now < next_check_)
      return {};
    next_check_ = now + file_check_period;
    if (socket_.is_reachable())
      return {};
    const std::string loss = cat("the socket file ", quote(address_.text()), " was removed");
    try {
      socket_.restore();
      has_reported_loss_ = false;
      return loss + ", and the producer listens there again";
    } catch (const Error& error) {
      if (std::exchange(has_reported_loss_, true))
        return {};
      return cat(loss, ", and no consumer can join until it is back: ", error.what());
    }
  }

 private:
  static std::filesystem::path real_path(const Address& address) {
    std::error_code ignored;
    return address.is_abstract() ? "" : std::filesystem::canonical(address.text(), ignored);
  }

  static void narrow(wire::Readers& readers, const std::filesystem::path& path, mode_t for_all,
                     mode_t for_group) {
    using Mode = wire::Readers::Mode;
    struct stat status {};
    if (stat(path.c_str(), &status) == 0 && !(status.st_mode & for_all))
      readers.narrow(status.st_mode & for_group ? Mode::group : Mode::owner, status.st_gid);
  }
  // By looking, since a user has only 128 inotify instances, and a box may have more streams.
  static constexpr Duration file_check_period = std::chrono::seconds(4);
  static constexpr Duration rest_after_failure = std::chrono::milliseconds(100);

  static Error turn_away(Fd connection, int number) {
    Error error(Errc::system, "the producer cannot accept a consumer: ", describe_errno(number));
    Transport(std::move(connection), Transport::Role::producer)
        .send_last(wire::Refusal{error.what()});
    return error;
  }

  Address address_;
  SocketFile socket_;
  const std::filesystem::path path_;  // Empty for an abstract address.
  Fd spare_;  // Closed to make room for telling a consumer that we have no descriptor for it.
  Time rest_until_;
  Time next_check_;
  bool has_reported_loss_ = false;
};

}  // namespace cudaipc
