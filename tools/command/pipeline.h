// SPDX-License-Identifier: LGPL-2.1-or-later
// A GStreamer pipeline that a command runs. Its source is named "link".
#pragma once

#include <gst/gst.h>
#include <filesystem>

#include "common/ref.h"
#include "os/clock.h"
#include "os/error.h"

namespace cudaipc::command {

using gst::Ref;

inline std::string take_message(GError* error) {
  std::string message = printable(error->message);
  g_error_free(error);
  return message;
}

// Of an error, a warning or an info.
inline std::string text_of(GstMessage* message) {
  GError* error = nullptr;
  (message->type == GST_MESSAGE_ERROR     ? gst_message_parse_error
   : message->type == GST_MESSAGE_WARNING ? gst_message_parse_warning
                                          : gst_message_parse_info)(message, &error, nullptr);
  return take_message(error);
}

class Pipeline {
 public:
  // `needs` names GStreamer's plugins, for when one is missing.
  Pipeline(const std::string& address, const std::string& rest, const char* needs) {
    gst_init(nullptr, nullptr);
    const std::string description = "cudapoolsrc name=link backend=host lossless=false " + rest;
    GError* error = nullptr;
    GstElement* made =
        gst_parse_launch_full(description.c_str(), nullptr, GST_PARSE_FLAG_FATAL_ERRORS, &error);
    if (!made) {
      throw Error(Errc::system, take_message(error),
                  "; this command needs the plugin, which cudaipc doctor checks, and GStreamer's ",
                  needs, " plugins");
    }
    pipeline_.reset(GST_ELEMENT_CAST(gst_object_ref_sink(made)));
    g_object_set(element("link").get(), "address", address.c_str(), nullptr);
  }
  Pipeline(const Pipeline&) = delete;
  ~Pipeline() { gst_element_set_state(pipeline_.get(), GST_STATE_NULL); }

  Ref<GstElement> element(const char* name) const {
    return Ref<GstElement>(gst_bin_get_by_name(GST_BIN(pipeline_.get()), name));
  }
  void play() { gst_element_set_state(pipeline_.get(), GST_STATE_PLAYING); }

  // Null after the timeout.
  Ref<GstMessage> next_message(int types, Duration timeout) {
    const Ref<GstBus> bus(gst_element_get_bus(pipeline_.get()));
    return Ref<GstMessage>(gst_bus_timed_pop_filtered(
        bus.get(), static_cast<GstClockTime>(timeout.count()), static_cast<GstMessageType>(types)));
  }

 private:
  Ref<GstElement> pipeline_;
};

// In lower case, with its dot.
inline std::string ending_of(const std::string& file) {
  return gst::take_string(g_ascii_strdown(std::filesystem::path(file).extension().c_str(), -1));
}

}  // namespace cudaipc::command
