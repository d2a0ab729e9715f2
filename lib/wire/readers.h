// SPDX-License-Identifier: LGPL-2.1-or-later
// Who may connect to a producer, as it tells its consumers. Plain data.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

namespace cudaipc::wire {

// A user must be let in both by the socket's mode and by the list.
struct Readers {
  enum class Mode : uint8_t { owner, group, everyone };
  using Uids = std::vector<uint32_t>;

  uint32_t owner = 0;
  Mode mode = Mode::owner;
  uint32_t group = 0;
  Uids uids;  // Empty keeps nobody out.

  static void fields(auto& self, auto& io) { io(self.owner, self.mode, self.group, self.uids); }
  bool operator==(const Readers&) const = default;

  // Whether it surely admits all whom `other` does, apart from that one's owner.
  bool covers(const Readers& other) const {
    const std::optional<Uids> admitted = admitted_among(other);
    const auto is_admitted = [&](uint32_t uid) {
      return uid == other.owner || std::ranges::count(*admitted, uid) > 0;
    };
    return !admitted || (other.uids.empty() ? other.mode == Mode::owner
                                            : std::ranges::all_of(other.uids, is_admitted));
  }

  // Keeps those whom a file or a directory with this mode and group lets in as well.
  void narrow(Mode to, uint32_t its_group) {
    if (to == Mode::group && mode == Mode::group && group != its_group)
      to = Mode::owner;
    if (to < mode) {
      mode = to;
      group = its_group;
    }
  }

  // The users that it surely admits, among those whom `other`'s mode lets in. Nothing for all.
  std::optional<Uids> admitted_among(const Readers& other) const {
    const bool covers_mode =
        mode == Mode::everyone ||
        (mode == Mode::group && other.mode == Mode::group && group == other.group);
    if (covers_mode)
      return uids.empty() ? std::nullopt : std::optional(uids);
    // No mode keeps root out.
    return uids.empty() || std::ranges::count(uids, 0U) > 0 ? Uids{owner, 0} : Uids{owner};
  }
};

}  // namespace cudaipc::wire
