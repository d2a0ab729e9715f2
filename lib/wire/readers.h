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
