// SPDX-License-Identifier: LGPL-2.1-or-later
// One side of a multi-process scenario: runs a pipeline, prints its bus as lines of JSON, and obeys
// lines on its input.
//
//   peer [--bare] [--exit-on-eos] PIPELINE
//
//   stats ELEMENT | set ELEMENT PROPERTY VALUE | state NAME | hog-fds | free-fds | quit
//
// --bare leaves the GPU to the elements. The exit status is 3 if a descriptor leaked.

#include <fcntl.h>
#include <sys/resource.h>

#include <algorithm>
#include <iomanip>
#include <iostream>
#include <mutex>
#include <sstream>
#include <thread>

#include "os/poller.h"
#include "support/stamp.h"

using namespace cudaipc;
using namespace cudaipc::test;

namespace {

std::string in_quotes(std::string_view text) {
  return cat(std::quoted(printable(text)));
}

std::string json(const GstStructure* structure);

std::string json(const GValue* value) {
  if (GST_VALUE_HOLDS_STRUCTURE(value))
    return json(gst_value_get_structure(value));
  if (G_VALUE_HOLDS_STRING(value))
    return in_quotes(g_value_get_string(value));
  if (!GST_VALUE_HOLDS_ARRAY(value))
    return take_string(gst_value_serialize(value));
  std::string text = "[";
  for (guint i = 0; i < gst_value_array_get_size(value); ++i)
    text += cat(i > 0 ? "," : "", json(gst_value_array_get_value(value, i)));
  return text + "]";
}

std::string json(const GstStructure* structure) {
  std::string text = "{";
  for (int i = 0; i < gst_structure_n_fields(structure); ++i) {
    const char* name = gst_structure_nth_field_name(structure, i);
    text +=
        cat(i > 0 ? "," : "", in_quotes(name), ':', json(gst_structure_get_value(structure, name)));
  }
  return text + "}";
}

void say(std::string_view type, const std::string& value) {
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  std::cout << "{\"type\":" << in_quotes(type) << ",\"value\":" << value << '}' << std::endl;
}

// True at the end of the stream.
bool report(GstMessage* message) {
  const GstMessageType type = GST_MESSAGE_TYPE(message);
  if (type == GST_MESSAGE_ERROR || type == GST_MESSAGE_WARNING) {
    GError* error = nullptr;
    (type == GST_MESSAGE_ERROR ? gst_message_parse_error : gst_message_parse_warning)(
        message, &error, nullptr);
    say(gst_message_type_get_name(type), in_quotes(error->message));
    g_error_free(error);
  } else if (type == GST_MESSAGE_ELEMENT) {
    const GstStructure* fields = gst_message_get_structure(message);
    say(gst_structure_get_name(fields), json(fields));
  } else if (type == GST_MESSAGE_EOS) {
    say("eos", "true");
  }
  return type == GST_MESSAGE_EOS;
}

// False for quit.
bool obey(GstElement* pipeline, const std::string& line, std::vector<Fd>& hogged) {
  std::istringstream words(line);
  std::string verb;
  std::string name;
  words >> verb >> name;
  const Ref<GstElement> element(gst_bin_get_by_name(GST_BIN(pipeline), name.c_str()));
  std::string answer = "true";
  if (verb == "stats") {
    GstStructure* stats = nullptr;
    g_object_get(element.get(), "stats", &stats, nullptr);
    answer = json(adopt(stats).get());
  } else if (verb == "set") {
    std::string property;
    std::string value;
    words >> property >> value;
    gst_util_set_object_arg(G_OBJECT(element.get()), property.c_str(), value.c_str());
  } else if (verb == "state") {
    const gint64 start = g_get_monotonic_time();
    gst_element_set_state(pipeline, name == "null"     ? GST_STATE_NULL
                                    : name == "paused" ? GST_STATE_PAUSED
                                                       : GST_STATE_PLAYING);
    answer = cat(static_cast<double>(g_get_monotonic_time() - start) / G_USEC_PER_SEC);
  } else if (verb == "hog-fds") {
    rlimit limit{};
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = 512;
    setrlimit(RLIMIT_NOFILE, &limit);
    while (hogged.emplace_back(dup(STDERR_FILENO))) {
    }
  } else if (verb == "free-fds") {
    hogged.clear();
  } else {
    return false;
  }
  say("answer", answer);
  return true;
}

void run(GstElement* pipeline, bool exit_on_eos) {
  const Ref<GstBus> bus(gst_element_get_bus(pipeline));
  GPollFD messages;
  gst_bus_get_pollfd(bus.get(), &messages);
  gst_element_set_state(pipeline, GST_STATE_PLAYING);
  say("started", cat(getpid()));

  std::string line;
  std::vector<Fd> hogged;
  for (;;) {
    std::array<pollfd, 2> fds{{{messages.fd, POLLIN, 0}, {STDIN_FILENO, POLLIN, 0}}};
    wait_for(fds, never);
    while (const Ref<GstMessage> message{gst_bus_pop(bus.get())}) {
      if (GST_MESSAGE_TYPE(message.get()) == GST_MESSAGE_LATENCY)
        gst_bin_recalculate_latency(GST_BIN(pipeline));
      if (report(message.get()) && exit_on_eos)
        return;
    }
    // The harness waits for each answer, so no second line hides in the stream's buffer.
    if (fds[1].revents && !(std::getline(std::cin, line) && obey(pipeline, line, hogged)))
      return;
  }
}

}  // namespace

int main(int argc, char** argv) try {
  gst_init(nullptr, nullptr);
  g_log_set_always_fatal(GLogLevelFlags(G_LOG_LEVEL_CRITICAL));
  register_stamp_elements();
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  const auto has = [&](const char* flag) { return std::ranges::count(arguments, flag) > 0; };
  const Machine machine(on_gpu() && !has("--bare"));

  GError* error = nullptr;
  GstElement* parsed = gst_parse_launch(arguments.back().c_str(), &error);
  if (error)
    throw std::runtime_error(error->message);
  Ref<GstElement> pipeline(GST_ELEMENT(gst_object_ref_sink(parsed)));
  machine.share_context_with(pipeline.get());
  gst_pipeline_set_auto_flush_bus(GST_PIPELINE(pipeline.get()), FALSE);
  run(pipeline.get(), has("--exit-on-eos"));
  gst_element_set_state(pipeline.get(), GST_STATE_NULL);
  {
    const Ref<GstBus> bus(gst_element_get_bus(pipeline.get()));
    while (const Ref<GstMessage> message{gst_bus_pop(bus.get())})
      report(message.get());
    gst_bus_set_flushing(bus.get(), TRUE);
  }
  pipeline.reset();

  // A driver that only the elements have started keeps descriptors of its own.
  std::vector<std::string> leaked;
  if (!has("--bare") || target() != "cuda")
    leaked = machine.leaked_fds();
  for (const std::string& fd : leaked)
    std::cerr << "leaked " << fd << '\n';
  return leaked.empty() ? 0 : 3;
} catch (const std::exception& error) {
  std::cerr << "peer: " << error.what() << '\n';
  return 2;
}
