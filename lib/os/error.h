// SPDX-License-Identifier: LGPL-2.1-or-later
// The one exception that the library throws.
#pragma once

#include <stdexcept>
#include <string>

#include "os/origin.h"
#include "os/text.h"

namespace cudaipc {

enum class Errc {
  invalid,     // The caller's own argument or setting.
  address,     // The socket address cannot be used.
  permission,  // The socket file's mode keeps us out.
  refused,     // The producer turned this consumer away.
  timeout,     // No producer appeared in time.
  protocol,    // The peer broke the protocol.
  no_gpu,      // There is no driver, or not the GPU that is needed.
  gpu,         // A driver call failed.
  no_memory,
  limit,   // A documented limit is exceeded.
  format,  // The frames do not match their caps, or downstream cannot take them.
  system,  // A system call failed.
};

const char* name_of(Errc code);

class Error : public std::runtime_error {
 public:
  // An Errc converts to this where the error is made, and so records that place.
  struct Kind {
    // NOLINTNEXTLINE(google-explicit-constructor)
    Kind(Errc which, Origin where = Origin::here()) : code(which), origin(where) {}

    Errc code;
    Origin origin;
  };

  template <class... Parts>
  [[gnu::cold, gnu::noinline]] explicit Error(Kind kind, const Parts&... parts)
      : std::runtime_error(cat(parts...)), kind_(kind) {}

  // Any exception as one of ours.
  static Error from(const std::exception& exception, Origin origin = Origin::here());

  Errc code() const { return kind_.code; }
  const Origin& origin() const { return kind_.origin; }

 private:
  Kind kind_;
};

// A protocol error says only what was sent. This adds who sent it, once.
Error blamed_on(const char* peer, const Error& error);

// strerror's text, with the way out where there is a usual one.
std::string describe_errno(int number);

// Throws for the current errno. `action` completes "cannot ...".
[[noreturn]] void throw_errno(const char* action, Origin origin = Origin::here());

}  // namespace cudaipc
