// SPDX-License-Identifier: LGPL-2.1-or-later
// What one consumer is to get of one frame. Making the plan does no I/O, and changes nothing.
#pragma once

#include <array>
#include <cstddef>

namespace cudaipc {

// What keeps a consumer from getting a frame now.
enum class Obstacle {
  none,
  paused,
  backlog_is_full,
  window_is_full,
  keeps_old_pools,
  memory_is_short,
};

inline const char* describe(Obstacle obstacle) {
  constexpr std::array texts{"nothing",
                             "it is paused",
                             "its backlog is full",
                             "its window is full",
                             "it has not let go of old pools",
                             "memory is short"};
  return texts.at(static_cast<size_t>(obstacle));
}

enum class Action {
  send,
  download,  // It gets a copy in host memory, once the others have the frame.
  thin_out,  // Its max-rate leaves the frame out, which is no drop.
  defer,     // It gets the frame when it has room, unless a newer one comes first.
  replay,    // It is still in the past, and gets the frame from the history.
  drop,
  wait,  // The publisher waits for it.
};

struct Plan {
  Action action = Action::drop;
  Obstacle obstacle = Obstacle::none;

  bool operator==(const Plan&) const = default;
};

struct Situation {
  // The consumer.
  bool is_taking = true;
  bool is_lossless = false;
  bool is_stalled = false;
  Obstacle lack_of_room = Obstacle::none;
  // The frame, as this consumer sees it.
  bool is_picked = true;  // By its max-rate.
  bool needs_download = false;
  bool is_last_slot = false;  // See wire::Frame.
  bool is_kept_for_joiners = false;
  // Where the consumer is in the stream.
  enum class Place { present, past, far_behind_a_file } place = Place::present;
};

constexpr Plan plan_for(const Situation& now) {
  if (now.place == Situation::Place::far_behind_a_file && now.is_lossless && !now.is_stalled)
    return {Action::wait, Obstacle::window_is_full};
  if (now.place != Situation::Place::present)
    return {Action::replay};
  if (!now.is_picked)
    return {Action::thin_out};
  if (!now.is_taking)
    return {now.is_kept_for_joiners ? Action::defer : Action::drop, Obstacle::paused};
  const bool is_waited_for = now.is_lossless && !now.is_stalled;
  if (now.is_last_slot && !is_waited_for)
    return {Action::drop, Obstacle::memory_is_short};
  if (now.lack_of_room == Obstacle::none)
    return {now.needs_download ? Action::download : Action::send};
  if (is_waited_for)
    return {Action::wait, now.lack_of_room};
  return {now.is_lossless ? Action::drop : Action::defer, now.lack_of_room};
}

}  // namespace cudaipc
