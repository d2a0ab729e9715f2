// SPDX-License-Identifier: LGPL-2.1-or-later
// Who may connect to a producer.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "wire/messages.h"

namespace cudaipc {

struct Admission {
  mode_t perms = 0660;
  std::vector<uid_t> allowed_uids;
  uint32_t max_clients = 64;
  bool allow_lossless = true;
};

// Parses a list such as "1000,1001" or "<1000, 1001>".
std::vector<uid_t> parse_uids(std::string_view text);

// The mode whose octal digits are this number's decimal ones, as 0600 is for 600.
std::optional<mode_t> mode_typed_as(unsigned number);

struct Identity {
  uid_t own = 0;
  // What the kernel reports for every user that this user namespace does not map, if there are any.
  std::optional<uid_t> unmapped;

  static Identity of_this_process();
};

class AdmissionPolicy {
 public:
  // An abstract socket has no mode to keep anyone out.
  AdmissionPolicy(Admission rules, bool socket_has_mode, Identity identity)
      : rules_(std::move(rules)), socket_has_mode_(socket_has_mode), identity_(identity) {}

  // Settings that are valid, and probably not what was meant.
  std::vector<std::string> doubts() const;

  // The reason to refuse, if any.
  std::optional<std::string> objection_to(uid_t uid) const;
  // `lingering` consumers have stopped, and still hold frames.
  std::optional<std::string> objection_to(const wire::Hello& hello, size_t joined,
                                          size_t lingering) const;

 private:
  Admission rules_;
  bool socket_has_mode_;
  Identity identity_;
};

}  // namespace cudaipc
