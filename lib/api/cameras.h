// SPDX-License-Identifier: LGPL-2.1-or-later
// The newest frames of many streams, which come and go, for one thread.
#pragma once

#include <condition_variable>
#include <set>

#include "api/camera.h"

namespace cudaipc::api {

struct CamerasSettings {
  std::string directory;            // Of sockets, or else
  std::vector<std::string> listed;  // their addresses.
  std::optional<Duration> align;
  Duration wait{};
  ConsumerSettings consumer;
};

class Cameras {
 public:
  // Throws for a bad option or address.
  explicit Cameras(CamerasSettings settings);

  // Leaves `batch` empty at the deadline. With `hurries`, it then gives what it has, though more
  // may be on the way. Returns a camera that can get no frame for those that the user holds, or
  // null.
  const Camera* receive(Time deadline, bool hurries, std::vector<OwnedFrame>& batch);

  const std::vector<std::unique_ptr<Camera>>& all() const { return cameras_; }
  Warnings& warnings() { return warnings_; }

 private:
  struct Choice {
    std::optional<size_t> anchor;  // The camera that the batch is built around.
    Time due;
  };

  const Camera* look_around();
  std::vector<std::string> addresses();
  Choice choose(Time now, bool hurries);
  void take(size_t anchor, Time now, std::vector<OwnedFrame>& batch);
  void ring();

  CamerasSettings settings_;
  size_t depth_ = 1;
  Warnings warnings_;
  Time next_look_;
  std::set<std::string> gone_;  // The addresses whose next frame will follow a gap.

  std::mutex mutex_;  // Guards has_rung_. It is taken after a link's mutex, and last.
  std::condition_variable bell_;
  bool has_rung_ = false;

  std::vector<std::unique_ptr<Camera>> cameras_;  // Last, since their threads ring.
};

}  // namespace cudaipc::api
