// SPDX-License-Identifier: LGPL-2.1-or-later
// What a session knows of how its consumer is to get frames that are on a GPU. Plain data.

#pragma once

#include <optional>

#include "os/clock.h"
#include "wire/messages.h"

namespace cudaipc {

class RouteChoice {
 public:
  // A consumer may have to load CUDA to answer. Until it has, it is sent the frames in place.
  static constexpr Duration patience = std::chrono::seconds(5);

  RouteChoice() = default;
  explicit RouteChoice(const wire::Hello& hello)
      : route_(hello.wants_downloads ? Route::download : Route::in_place),
        takes_questions_(hello.wants_questions) {}

  Route route() const { return route_; }
  bool downloads() const { return goes_by_host(route_); }
  // Until when its answer is worth waiting for, if one is due.
  std::optional<Time> awaited_until() const { return awaited_until_; }

  // True if the consumer is to be asked about this GPU now.
  bool ask(const Location& gpu) {
    if (!takes_questions_ || downloads() || asked_ == gpu)
      return false;
    asked_ = gpu;
    awaited_until_ = Clock::now() + patience;
    return true;
  }

  void hear(const wire::Answer& answer) {
    if (!asked_)
      throw Error(Errc::protocol, "an answer to no question");
    if (!downloads())
      route_ = answer.route;
    if (downloads() || answer.gpu == asked_->gpu)
      stop_waiting();
  }

  void stop_waiting() { awaited_until_.reset(); }

 private:
  Route route_ = Route::in_place;
  bool takes_questions_ = false;
  std::optional<Location> asked_;
  std::optional<Time> awaited_until_;
};

}  // namespace cudaipc
