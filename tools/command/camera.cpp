// SPDX-License-Identifier: LGPL-2.1-or-later
#include "camera.h"

#include <condition_variable>
#include <cstdio>

#include "camera_list.h"

namespace cudaipc::command {
namespace {

using namespace std::chrono_literals;

constexpr Duration shortest_backoff = 250ms;
constexpr Duration longest_backoff = 10s;
// Longer than a lossless consumer can hold a camera up.
constexpr Duration longest_silence = 8s;
// To connect, and for the first key frame.
constexpr Duration longest_start = 20s;
constexpr size_t most_lines = 64;

// The first line of the details is the place in GStreamer's source code.
std::string text_and_details_of(GstMessage* message) {
  char* debug = nullptr;
  if (message->type == GST_MESSAGE_ERROR)
    gst_message_parse_error(message, nullptr, &debug);
  const std::string details = gst::take_string(debug);
  const size_t line = details.find('\n');
  const bool has_details =
      line != std::string::npos && !details.substr(line + 1).starts_with("cudaipc");
  return text_of(message) + (has_details ? cat(" (", details.substr(line + 1), ')') : "");
}

}  // namespace

void say(const std::string& text) {
  std::fputs(cat("cudaipc: ", printable(without_uris(text)), '\n').c_str(), stderr);
}

Camera::Camera(const PublishSettings& settings, std::string name, std::string uri)
    : settings_(settings),
      name_(std::move(name)),
      uri_(std::move(uri)),
      thread_(std::bind_front(&Camera::run, this)) {}

void Camera::stop(Parting parting) {
  parting_ = parting;
  thread_.request_stop();
}

void Camera::run(const std::stop_token& stop) {
  for (Duration backoff = shortest_backoff; !stop.stop_requested();
       backoff = std::min(2 * backoff, longest_backoff)) {
    const Time start = Clock::now();
    std::string fault;
    bool may_retry = true;
    try {
      const CameraPipeline pipeline(settings_, name_, uri_, lessons_);
      fault = watch(pipeline, stop);
      // A second try would repeat a file's frames.
      may_retry = pipeline.is_live() || pipeline.last_frame() == Time();
      backoff = pipeline.last_frame() > start + longest_backoff ? shortest_backoff : backoff;
    } catch (const std::exception& error) {
      fault = error.what();
    }
    if (!fault.empty())
      say_once(fault + (may_retry ? "; trying again" : "; giving up"));
    if (fault.empty() || !may_retry) {
      state_ = fault.empty() ? State::ended : State::failed;
      return;
    }
    is_down_ = true;
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any().wait_for(lock, stop, backoff, [] { return false; });
  }
}

std::string Camera::watch(const CameraPipeline& pipeline, const std::stop_token& stop) {
  for (const Time start = Clock::now(); !stop.stop_requested();) {
    const Ref<GstMessage> message = pipeline.next_message(100ms);
    if (message && message->type == GST_MESSAGE_ERROR) {
      pipeline.learn_from(message.get());
      return text_and_details_of(message.get());
    }
    if (message && message->type == GST_MESSAGE_EOS)
      return {};
    if (message)
      say_once(text_of(message.get()));

    const Time last = pipeline.last_frame();
    const bool has_begun = last != Time();
    if (has_begun && std::exchange(is_down_, false)) {
      said_.clear();
      say_once("its frames are coming");
    }
    // A file waits for its consumers.
    if (has_begun && pipeline.is_live() && Clock::now() > last + longest_silence)
      pipeline.fail(cat("no picture has come for ", seconds(longest_silence), " s"));
    else if (!has_begun && Clock::now() > start + longest_start)
      pipeline.fail(cat("no picture has come within ", seconds(longest_start), " s"));
  }
  if (parting_ == Parting::loss)
    pipeline.fail("the camera has a new URI");
  return {};
}

void Camera::say_once(const std::string& text) {
  if (said_.size() == most_lines)
    said_.clear();
  if (said_.insert(text).second)
    say(cat(name_, ": ", text));
}

}  // namespace cudaipc::command
