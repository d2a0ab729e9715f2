// SPDX-License-Identifier: LGPL-2.1-or-later
// Who may connect to a producer.
#pragma once

#include <sys/types.h>

#include <unistd.h>
#include <algorithm>
#include <charconv>
#include <fstream>
#include <optional>
#include <string>
#include <vector>

#include "wire/messages.h"

namespace cudaipc {

// People give the owner at least what the group has, and the group what the others have.
inline bool looks_typed_without_its_zero(mode_t number) {
  const std::string digits = cat(number);
  return number >= 8 && number != 0644 && digits.find_first_not_of("024567") == std::string::npos &&
         std::ranges::is_sorted(digits, std::greater());
}

struct Admission {
  mode_t perms = 0660;
  std::vector<uid_t> allowed_uids;
  uint32_t max_clients = 64;
  bool allow_lossless = true;
};

// Parses a list such as "1000,1001" or "<1000, 1001>".
inline std::vector<uid_t> parse_uids(std::string_view text) {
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

// The mode whose octal digits are this number's decimal ones, as 0600 is for 600.
inline std::optional<mode_t> mode_typed_as(unsigned number) {
  const std::string digits = cat(number);
  if (number > 777 || digits.find_first_of("89") != std::string::npos)
    return std::nullopt;
  return std::stoul(digits, nullptr, 8);
}

struct Identity {
  uid_t own = 0;
  // What the kernel reports for every user that this user namespace does not map, if there are any.
  std::optional<uid_t> unmapped;

  static Identity of_this_process() {
    uint64_t mapped = 0;
    std::ifstream map("/proc/self/uid_map");
    for (uint64_t inside = 0, outside = 0, count = 0; map >> inside >> outside >> count;)
      mapped += count;
    uid_t overflow = 65534;
    std::ifstream("/proc/sys/kernel/overflowuid") >> overflow;
    return {geteuid(), mapped == UINT32_MAX ? std::nullopt : std::optional(overflow)};
  }
};

class AdmissionPolicy {
 public:
  // An abstract socket has no mode to keep anyone out.
  AdmissionPolicy(Admission rules, bool socket_has_mode, Identity identity)
      : rules_(std::move(rules)), socket_has_mode_(socket_has_mode), identity_(identity) {}

  // Settings that are valid, and probably not what was meant.
  std::vector<std::string> doubts() const {
    std::vector<std::string> found;
    if (socket_has_mode_ && looks_typed_without_its_zero(rules_.perms)) {
      found.push_back(cat("perms=", rules_.perms, " is decimal, and gives the socket mode 0",
                          std::oct, rules_.perms, std::dec, "; if you meant mode 0", rules_.perms,
                          ", write it in octal"));
    }
    if (identity_.unmapped && std::ranges::count(rules_.allowed_uids, *identity_.unmapped) > 0) {
      found.push_back(cat("allowed-uids has ", *identity_.unmapped,
                          ", which admits every user that this user namespace does not map"));
    }
    return found;
  }

  // The reason to refuse, if any.
  std::optional<std::string> objection_to(uid_t uid) const {
    const bool admits_everyone = rules_.allowed_uids.empty() && socket_has_mode_;
    if (admits_everyone || std::ranges::count(rules_.allowed_uids, uid) > 0)
      return std::nullopt;
    if (uid == identity_.unmapped) {
      return cat("uid ", uid, " is not allowed: it stands for every user that the producer's user ",
                 "namespace does not map; run as one that it maps, or limit access by perms alone");
    }
    if (uid == identity_.own)
      return std::nullopt;
    return cat("uid ", uid, " is not allowed; add it to the sink's allowed-uids");
  }

  // `lingering` consumers have stopped, and still hold frames.
  std::optional<std::string> objection_to(const wire::Hello& hello, size_t joined,
                                          size_t lingering) const {
    if (hello.status_only)
      return std::nullopt;
    if (hello.lossless && !rules_.allow_lossless)
      return "lossless consumers are not allowed; set lossless=false, or the sink's allow-lossless";
    if (joined + lingering < rules_.max_clients)
      return std::nullopt;
    return cat(
        "the producer has reached max-clients=", rules_.max_clients,
        lingering > 0 ? cat(", counting ", lingering, " that stopped and still hold frames") : "",
        "; raise it or stop another consumer");
  }

 private:
  Admission rules_;
  bool socket_has_mode_;
  Identity identity_;
};

}  // namespace cudaipc
