// SPDX-License-Identifier: LGPL-2.1-or-later
// One try at a camera: its source, a parser, the tick, a decoder and the sinks.
#pragma once

#include <atomic>

#include "pipeline.h"

namespace cudaipc::command {

struct PublishSettings {
  std::string directory;
  Duration tick{};
  Duration history{};
  bool has_gpu = false;
};

// What one try has found out, for the next.
struct Lessons {
  std::atomic<bool> is_endless{false};  // Though its source is not live, as with HTTP.
  std::atomic<bool> nvdec_fails{false};
};

class CameraPipeline {
 public:
  // Starts it. What goes wrong later is an error on the bus, with no URI in it.
  CameraPipeline(const PublishSettings& settings, std::string name, const std::string& uri,
                 Lessons& lessons);
  CameraPipeline(const CameraPipeline&) = delete;
  // Consumers see the end, unless there was an error.
  ~CameraPipeline() = default;

  // Null after the timeout.
  Ref<GstMessage> next_message(Duration timeout) const;
  // Posts an error, so that consumers see a loss.
  void fail(const std::string& why) const;
  void learn_from(GstMessage* error) const;

  bool is_live() const { return is_live_; }
  // When a frame last reached the sink, or Time().
  Time last_frame() const { return last_frame_; }

 private:
  struct Stop {
    void operator()(GstElement* pipeline) const;
  };

  GstElement* add(const char* factory) const;
  GstElement* add_sink(const std::string& address) const;
  template <void (CameraPipeline::*take)(GstPad*)>
  void on_each_pad(GstElement* element);
  void take_source_pad(GstPad* pad);
  void take_stream(GstPad* pad);

  GstElement* add_decoder(GstCaps* caps);
  void await_tick(GstElement* queue);

  const PublishSettings& settings_;
  const std::string name_;
  Lessons& lessons_;
  const bool avoids_nvdec_;
  const bool is_local_;
  std::atomic<bool> is_live_{false};
  std::atomic<bool> has_video_{false};
  std::atomic<bool> uses_nvdec_{false};
  std::atomic<Time> last_frame_{Time()};
  guint due_ = 0;  // Frames that had come by the last tick. For the queue's thread.
  GstElement* source_ = nullptr;
  GstElement* sink_ = nullptr;
  std::unique_ptr<GstElement, Stop> pipeline_;  // Last, since its threads use the rest.
};

}  // namespace cudaipc::command
