// SPDX-License-Identifier: LGPL-2.1-or-later
#include "os/error.h"

#include <array>
#include <cerrno>
#include <system_error>

namespace cudaipc {
namespace {

// Made in advance, since a copy needs no memory. Never destroyed, since threads can outlive main().
const Error& out_of_memory = *new Error(Errc::no_memory, "out of host memory");

}  // namespace

const char* name_of(Errc code) {
  static constexpr std::array names{"invalid",   "address",  "permission", "refused",
                                    "timeout",   "protocol", "no-gpu",     "gpu",
                                    "no-memory", "limit",    "format",     "system"};
  static_assert(names.size() == static_cast<size_t>(Errc::system) + 1);
  return names.at(static_cast<size_t>(code));
}

Error Error::from(const std::exception& exception, Origin origin) {
  if (const auto* ours = dynamic_cast<const Error*>(&exception))
    return *ours;
  if (!dynamic_cast<const std::bad_alloc*>(&exception))
    return Error({Errc::system, origin}, exception.what());
  Error error = out_of_memory;
  error.kind_.origin = origin;
  return error;
}

Error blamed_on(const char* peer, const Error& error) {
  constexpr std::string_view prefix = "protocol error: ";
  if (error.code() != Errc::protocol || std::string_view(error.what()).starts_with(prefix))
    return error;
  return Error({Errc::protocol, error.origin()}, prefix, "the ", peer, " sent ", error.what());
}

std::string describe_errno(int number) {
  if (number == EMFILE || number == ENFILE || number == ETOOMANYREFS)
    return "out of file descriptors; raise the limit (ulimit -n)";
  return std::generic_category().message(number);
}

void throw_errno(const char* action, Origin origin) {
  const int number = errno;
  const bool memory = number == ENOMEM || number == ENOSPC;
  throw Error({memory ? Errc::no_memory : Errc::system, origin}, "cannot ", action, ": ",
              describe_errno(number));
}

}  // namespace cudaipc
