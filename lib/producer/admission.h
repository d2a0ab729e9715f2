// SPDX-License-Identifier: LGPL-2.1-or-later
// Who may connect to a producer.
#pragma once

#include <sys/types.h>

#include <unistd.h>
#include <algorithm>
#include <fstream>
#include <optional>
#include <string>
#include <vector>

#include "wire/messages.h"

namespace cudaipc {

struct Admission {
  std::optional<mode_t> perms;  // Unset admits the owner, and the group of a setgid directory.
  std::vector<uid_t> allowed_uids;
  uint32_t max_clients = 64;
  bool allow_lossless = true;
};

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
  AdmissionPolicy(Admission rules, Identity identity)
      : rules_(std::move(rules)), identity_(identity) {}

  const Admission& rules() const { return rules_; }
  // Whom the socket lets in. An abstract one has no mode to keep anyone out. It throws if a stage
  // would admit more.
  void set_socket(wire::Readers readers, bool has_mode) {
    AdmissionPolicy moved = *this;
    moved.socket_ = std::move(readers);
    moved.socket_has_mode_ = has_mode;
    if (is_stage_ && !this->readers().covers(moved.readers()))
      throw Error(Errc::address,
                  "more users could connect there, and this stage has frames of another producer; "
                  "stop it first");
    *this = std::move(moved);
  }

  wire::Readers readers() const {
    wire::Readers all = socket_;
    all.owner = identity_.own;
    if (!rules_.allowed_uids.empty() || !socket_has_mode_ || upstreams_uids_) {
      all.uids = upstreams_uids_.value_or(rules_.allowed_uids);
      all.uids.push_back(identity_.own);
    }
    return all;
  }

  // For a stage that has frames from a producer with these readers. Unless it was told whom to
  // admit, it admits nobody else from now on. Returns whether all of its readers are among those.
  bool follow(const wire::Readers& theirs) {
    is_stage_ = true;
    if (theirs.covers(readers()))
      return true;
    if (rules_.perms || !rules_.allowed_uids.empty())
      return false;
    wire::Readers::Uids admitted = theirs.admitted_among(readers()).value_or(wire::Readers::Uids());
    std::erase_if(admitted, [&](uid_t uid) {
      return upstreams_uids_ && std::ranges::count(*upstreams_uids_, uid) == 0;
    });
    upstreams_uids_ = std::move(admitted);
    return true;
  }

  // Settings that are valid, and probably not what was meant.
  std::vector<std::string> doubts() const {
    std::vector<std::string> found;
    if (identity_.unmapped && std::ranges::count(rules_.allowed_uids, *identity_.unmapped) > 0) {
      found.push_back(cat("allowed-uids has ", *identity_.unmapped,
                          ", which admits every user that this user namespace does not map"));
    }
    return found;
  }

  // The reason to refuse, if any.
  std::optional<std::string> objection_to(uid_t uid) const {
    if (upstreams_uids_ && uid != identity_.own && std::ranges::count(*upstreams_uids_, uid) == 0) {
      return cat("uid ", uid,
                 " is not allowed, since the producer before this stage may refuse it; admit it "
                 "there, or set this stage's allowed-uids");
    }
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
  Identity identity_;
  wire::Readers socket_;
  bool socket_has_mode_ = true;
  bool is_stage_ = false;
  std::optional<wire::Readers::Uids> upstreams_uids_;
};

}  // namespace cudaipc
