// SPDX-License-Identifier: LGPL-2.1-or-later
// cudaipc snapshot: saves one picture of a stream. GStreamer decodes, converts and encodes it.

#include <gst/gst.h>

#include <array>
#include <filesystem>

#include "commands.h"
#include "common/ref.h"
#include "status/survey.h"

namespace cudaipc::command {
namespace {

using gst::Ref;

// Long enough for the key frame of most cameras.
constexpr Duration default_timeout = std::chrono::seconds(10);

constexpr int timeout_key = first_key;
constexpr std::array<argp_option, 2> snapshot_options{{
    {"timeout", timeout_key, "SECONDS", 0, "How long to wait for a picture, by default 10."},
}};

std::string take_message(GError* error) {
  std::string message = printable(error->message);
  g_error_free(error);
  return message;
}

const char* encoder_for(const std::string& file) {
  const std::string ending =
      gst::take_string(g_ascii_strdown(std::filesystem::path(file).extension().c_str(), -1));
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

// Posts the first buffer that reaches its end on its bus.
class Pipeline {
 public:
  explicit Pipeline(const std::string& description) {
    GError* error = nullptr;
    GstElement* made =
        gst_parse_launch_full(description.c_str(), nullptr, GST_PARSE_FLAG_FATAL_ERRORS, &error);
    if (!made) {
      throw Error(Errc::system, take_message(error), "; a snapshot needs this plugin, which ",
                  "cudaipc doctor checks, and GStreamer's base and good plugins");
    }
    pipeline_.reset(GST_ELEMENT_CAST(gst_object_ref_sink(made)));
    g_signal_connect(element("end").get(), "handoff", G_CALLBACK(post_picture), nullptr);
  }
  Pipeline(const Pipeline&) = delete;
  ~Pipeline() { gst_element_set_state(pipeline_.get(), GST_STATE_NULL); }

  Ref<GstElement> element(const char* name) const {
    return Ref<GstElement>(gst_bin_get_by_name(GST_BIN(pipeline_.get()), name));
  }

  Ref<GstBuffer> first_picture(Duration timeout) {
    gst_element_set_state(pipeline_.get(), GST_STATE_PLAYING);
    const Ref<GstBus> bus(gst_element_get_bus(pipeline_.get()));
    const Ref<GstMessage> message(gst_bus_timed_pop_filtered(
        bus.get(), static_cast<GstClockTime>(timeout.count()),
        static_cast<GstMessageType>(GST_MESSAGE_APPLICATION | GST_MESSAGE_EOS |
                                    GST_MESSAGE_ERROR)));
    if (!message) {
      throw Error(Errc::timeout, "no picture came within ", seconds(timeout),
                  " s; raise --timeout ",
                  "to wait for a key frame, or set keep-last on a producer that is often idle");
    }
    if (GST_MESSAGE_TYPE(message.get()) == GST_MESSAGE_EOS)
      throw Error(Errc::format, "the stream has ended");
    if (GST_MESSAGE_TYPE(message.get()) == GST_MESSAGE_ERROR) {
      GError* error = nullptr;
      gst_message_parse_error(message.get(), &error, nullptr);
      throw Error(Errc::format, "cannot make a picture of this stream", caps_clause(), ": ",
                  take_message(error));
    }
    GstBuffer* picture = nullptr;
    gst_structure_get(gst_message_get_structure(message.get()), "buffer", GST_TYPE_BUFFER, &picture,
                      nullptr);
    return Ref<GstBuffer>(picture);
  }

 private:
  std::string caps_clause() const {
    const Ref<GstPad> pad(gst_element_get_static_pad(element("snapshot").get(), "src"));
    const Ref<GstCaps> caps(gst_pad_get_current_caps(pad.get()));
    return caps ? ", which is " +
                      quote(gst_structure_get_name(gst_caps_get_structure(caps.get(), 0)))
                : "";
  }

  static void post_picture(GstElement* sink, GstBuffer* buffer, GstPad* /*pad*/,
                           gpointer /*data*/) {
    GstStructure* content =
        gst_structure_new("picture", "buffer", GST_TYPE_BUFFER, buffer, nullptr);
    gst_element_post_message(sink, gst_message_new_application(GST_OBJECT(sink), content));
  }

  Ref<GstElement> pipeline_;
};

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
  gst_init(nullptr, nullptr);
  Pipeline pipeline(cat(
      "cudapoolsrc name=snapshot backend=host lossless=false",
      status.stream.is_raw_video() ? " ! video/x-raw"
                                   : " ! decodebin caps=video/x-raw(ANY) expose-all-streams=false",
      " ! videoscale ! video/x-raw,pixel-aspect-ratio=1/1 ! videoconvert ! ", encoder,
      " snapshot=true ! fakesink name=end sync=false async=false signal-handoffs=true"));
  g_object_set(pipeline.element("snapshot").get(), "address", address.c_str(), nullptr);
  save(pipeline.first_picture(timeout).get(), words[1]);
  return 0;
}

}  // namespace

const Command snapshot_command{"snapshot", "ADDRESS FILE",
                               "Saves a picture of the stream as FILE, which ends in .png or .jpg.",
                               snapshot_options.data(), run_snapshot};

}  // namespace cudaipc::command
