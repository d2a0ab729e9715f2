// SPDX-License-Identifier: LGPL-2.1-or-later
// Keeps one camera published, on a thread of its own: it watches the pipeline, and starts another.
#pragma once

#include <set>
#include <thread>

#include "camera_pipeline.h"

namespace cudaipc::command {

// One line on the standard error, with no URI in it.
void say(const std::string& text);

class Camera {
 public:
  enum class State { running, ended, failed };  // Only a file ends or fails.
  enum class Parting { end, loss };             // What its consumers are to see.

  // `settings` must outlive it.
  Camera(const PublishSettings& settings, std::string name, std::string uri);

  const std::string& uri() const { return uri_; }
  State state() const { return state_; }
  // The destructor waits for that.
  void stop(Parting parting);

 private:
  void run(const std::stop_token& stop);
  // Returns the fault, or nothing for the end of a file and for a stop.
  std::string watch(const CameraPipeline& pipeline, const std::stop_token& stop);
  void say_once(const std::string& text);

  const PublishSettings& settings_;
  const std::string name_;
  const std::string uri_;
  std::atomic<State> state_{State::running};
  std::atomic<Parting> parting_{Parting::end};
  std::set<std::string> said_;  // Since its frames last began to come.
  bool is_down_ = false;
  Lessons lessons_;
  std::jthread thread_;
};

}  // namespace cudaipc::command
