// SPDX-License-Identifier: LGPL-2.1-or-later
// cudaipc snapshot: saves one picture of a stream. GStreamer decodes, converts and encodes it.

#include <gst/gst.h>

#include <array>

#include "commands.h"
#include "pipeline.h"
#include "status/survey.h"

namespace cudaipc::command {
namespace {

// Long enough for the key frame of most cameras.
constexpr Duration default_timeout = std::chrono::seconds(10);

constexpr int timeout_key = first_key;
constexpr std::array<argp_option, 2> snapshot_options{{
    {"timeout", timeout_key, "SECONDS", 0, "How long to wait for a picture, by default 10."},
}};

const char* encoder_for(const std::string& file) {
  const std::string ending = ending_of(file);
  if (ending == ".png")
    return "pngenc";
  // jpegenc would take YUV as it is, whatever its matrix and range.
  if (ending == ".jpg" || ending == ".jpeg")
    return "capsfilter caps=video/x-raw,format=RGB ! jpegenc";
  throw Error(Errc::invalid, "the file's name must end in .png or .jpg, and is ", quote(file));
}

void check_has_pictures(const wire::Stream& stream, const std::string& address) {
  if (stream.is_tensors || stream.caps.starts_with("audio/") || stream.caps.starts_with("text/")) {
    throw Error(Errc::format, "the stream at ", quote(address), " has no pictures: it is ",
                quote(stream.is_tensors ? wire::tensors_caps : stream.caps));
  }
}

void post_picture(GstElement* sink, GstBuffer* buffer, GstPad* /*pad*/, gpointer /*data*/) {
  GstStructure* content = gst_structure_new("picture", "buffer", GST_TYPE_BUFFER, buffer, nullptr);
  gst_element_post_message(sink, gst_message_new_application(GST_OBJECT(sink), content));
}

std::string caps_clause(const Pipeline& pipeline) {
  const Ref<GstPad> pad(gst_element_get_static_pad(pipeline.element("link").get(), "src"));
  const Ref<GstCaps> caps(gst_pad_get_current_caps(pad.get()));
  return caps ? ", which is " + quote(gst_structure_get_name(gst_caps_get_structure(caps.get(), 0)))
              : "";
}

Ref<GstBuffer> first_picture(Pipeline& pipeline, Duration timeout) {
  g_signal_connect(pipeline.element("end").get(), "handoff", G_CALLBACK(post_picture), nullptr);
  pipeline.play();
  const Ref<GstMessage> message =
      pipeline.next_message(GST_MESSAGE_APPLICATION | GST_MESSAGE_EOS | GST_MESSAGE_ERROR, timeout);
  if (!message) {
    throw Error(Errc::timeout, "no picture came within ", seconds(timeout),
                " s; raise --timeout to wait for a key frame, or set keep-last on the producer");
  }
  if (GST_MESSAGE_TYPE(message.get()) == GST_MESSAGE_EOS)
    throw Error(Errc::format, "the stream has ended");
  if (GST_MESSAGE_TYPE(message.get()) == GST_MESSAGE_ERROR)
    throw Error(Errc::format, "cannot make a picture of this stream", caps_clause(pipeline), ": ",
                text_of(message.get()));
  GstBuffer* picture = nullptr;
  gst_structure_get(gst_message_get_structure(message.get()), "buffer", GST_TYPE_BUFFER, &picture,
                    nullptr);
  return Ref<GstBuffer>(picture);
}

// The file appears whole or not at all.
void save(GstBuffer* picture, const std::string& file) {
  std::string bytes(gst_buffer_get_size(picture), '\0');
  gst_buffer_extract(picture, 0, bytes.data(), bytes.size());
  if (GError* error = nullptr;
      !g_file_set_contents(file.c_str(), bytes.data(), std::ssize(bytes), &error))
    throw Error(Errc::system, "cannot write ", quote(file), ": ", take_message(error));
}

int run_snapshot(const Arguments& arguments) {
  const Duration timeout = arguments.seconds(timeout_key).value_or(default_timeout);
  const std::vector<std::string>& words = arguments.operands;
  if (words.size() != 2)
    throw Error(Errc::invalid, "snapshot needs an address and a file");
  const std::string& address = words[0];
  const char* encoder = encoder_for(words[1]);

  const wire::Status status = fetch_status(address, timeout);
  check_has_pictures(status.stream, address);
  Pipeline pipeline(
      address,
      cat("client-name=cudaipc/snapshot",
          status.stream.is_raw_video()
              ? " ! video/x-raw"
              : " ! decodebin caps=video/x-raw(ANY) expose-all-streams=false",
          " ! videoscale ! video/x-raw,pixel-aspect-ratio=1/1 ! videoconvert ! ", encoder,
          " snapshot=true ! fakesink name=end sync=false async=false signal-handoffs=true"),
      "base and good");
  save(first_picture(pipeline, timeout).get(), words[1]);
  return 0;
}

}  // namespace

const Command snapshot_command{"snapshot", "ADDRESS FILE",
                               "Saves a picture of the stream as FILE, which ends in .png or .jpg.",
                               snapshot_options.data(), run_snapshot};

}  // namespace cudaipc::command
