// SPDX-License-Identifier: LGPL-2.1-or-later
// cudaipc snapshot: saves one picture of a stream, as it is to be displayed.

#include <gst/video/video.h>

#include <array>
#include <cmath>

#include "commands.h"
#include "cudaipc.h"
#include "pipeline.h"
#include "status/survey.h"
#include "wire/formats.h"

namespace cudaipc::command {
namespace {

// Long enough for the key frame of most cameras.
constexpr Duration default_timeout = std::chrono::seconds(10);

constexpr int timeout_key = first_key;
constexpr std::array<argp_option, 2> snapshot_options{{
    {"timeout", timeout_key, "SECONDS", 0, "How long to wait for a picture, by default 10."},
}};

const char* media_type_for(const std::string& file) {
  const std::string ending = ending_of(file);
  if (ending == ".png")
    return "image/png";
  if (ending == ".jpg" || ending == ".jpeg")
    return "image/jpeg";
  throw Error(Errc::invalid, "the file's name must end in .png or .jpg, and is ", quote(file));
}

void check_has_pictures(const wire::Stream& stream, const std::string& address) {
  if (stream.is_tensors || stream.caps.starts_with("audio/") || stream.caps.starts_with("text/")) {
    throw Error(Errc::format, "the stream at ", quote(address), " has no pictures: it is ",
                quote(stream.is_tensors ? wire::tensors_caps : stream.caps));
  }
}

void post_picture(GstElement* sink, GstBuffer* buffer, GstPad* pad, gpointer /*data*/) {
  const Ref<GstSample> sample(
      gst_sample_new(buffer, Ref<GstCaps>(gst_pad_get_current_caps(pad)).get(), nullptr, nullptr));
  GstStructure* content =
      gst_structure_new("picture", "sample", GST_TYPE_SAMPLE, sample.get(), nullptr);
  gst_element_post_message(sink, gst_message_new_application(GST_OBJECT(sink), content));
}

std::string caps_clause(const Pipeline& pipeline) {
  const Ref<GstPad> pad(gst_element_get_static_pad(pipeline.element("link").get(), "src"));
  const Ref<GstCaps> caps(gst_pad_get_current_caps(pad.get()));
  return caps ? ", which is " + quote(gst_structure_get_name(gst_caps_get_structure(caps.get(), 0)))
              : "";
}

Error no_picture_within(Duration timeout) {
  return Error(Errc::timeout, "no picture came within ", seconds(timeout),
               " s; raise --timeout to wait for a key frame, or set keep-last on the producer");
}

// These two give RGB, since an encoder would take YUV or grey as it is, whatever its matrix and
// range.
Ref<GstSample> picture_by_batch(const std::string& address, Duration timeout) {
  const auto must = [&](cudaipc_result result) {
    if (result == CUDAIPC_TIMEOUT)
      throw no_picture_within(timeout);
    if (result != CUDAIPC_OK)
      throw Error(Errc::format,
                  result == CUDAIPC_END ? "the stream has ended" : cudaipc_last_error());
  };
  cudaipc_consumer_options options = CUDAIPC_CONSUMER_OPTIONS_INIT;
  options.name = "cudaipc/snapshot";
  options.lossless = false;
  options.backend = CUDAIPC_BACKEND_HOST;
  cudaipc_consumer* consumer = nullptr;
  must(cudaipc_consumer_open(address.c_str(), &options, &consumer));
  const std::shared_ptr<void> closer(consumer, cudaipc_consumer_close);
  cudaipc_batch_entry entry{};
  must(cudaipc_consumer_receive(
      consumer, static_cast<int32_t>(std::min(seconds(timeout), 1e6) * 1000), &entry.frame));
  const std::shared_ptr<void> releaser(
      entry.frame, [](cudaipc_frame* frame) { cudaipc_frame_release(frame, CUDAIPC_NO_STREAM); });

  // The short side of a pixel sets the size, so that no detail is lost.
  const cudaipc_frame_info& info = *cudaipc_frame_get_info(entry.frame);
  const double aspect = 1.0 * info.pixel_aspect_numerator / info.pixel_aspect_denominator;
  cudaipc_batch_options rgb = CUDAIPC_BATCH_OPTIONS_INIT;
  rgb.width =
      static_cast<int32_t>(std::min(std::round(info.width * std::max(aspect, 1.0)), 16384.0));
  rgb.height =
      static_cast<int32_t>(std::min(std::round(info.height / std::min(aspect, 1.0)), 16384.0));
  if (const std::string_view turn = info.orientation;
      turn.ends_with("-90") || turn.ends_with("-270"))
    std::swap(rgb.width, rgb.height);
  rgb.dtype = CUDAIPC_UINT8;
  rgb.fit = CUDAIPC_FIT_STRETCH;
  rgb.nhwc = true;
  std::array<gsize, GST_VIDEO_MAX_PLANES> offsets{};
  std::array<gint, GST_VIDEO_MAX_PLANES> strides{3 * rgb.width};
  // With room for the stride that GStreamer would have chosen.
  const size_t size = size_t{1} * (strides[0] + 3) * rgb.height;
  void* pixels = g_malloc0(size);
  const Ref<GstBuffer> buffer(gst_buffer_new_wrapped(pixels, size));
  must(cudaipc_batch(&entry, 1, &rgb, pixels, size, CUDAIPC_NO_STREAM, nullptr));
  gst_buffer_add_video_meta_full(buffer.get(), GST_VIDEO_FRAME_FLAG_NONE, GST_VIDEO_FORMAT_RGB,
                                 rgb.width, rgb.height, 1, offsets.data(), strides.data());
  GstVideoInfo video;
  gst_video_info_set_format(&video, GST_VIDEO_FORMAT_RGB, rgb.width, rgb.height);
  return Ref<GstSample>(gst_sample_new(
      buffer.get(), Ref<GstCaps>(gst_video_info_to_caps(&video)).get(), nullptr, nullptr));
}

Ref<GstSample> picture_by_pipeline(const std::string& address, const wire::Stream& stream,
                                   Duration timeout) {
  // A decoder may find an orientation that the producer has not.
  const int turn = stream.orientation == wire::Orientation::upright
                       ? GST_VIDEO_ORIENTATION_AUTO
                       : static_cast<int>(stream.orientation);
  Pipeline pipeline(
      address,
      cat("client-name=cudaipc/snapshot ! ",
          stream.is_raw_video() ? "video/x-raw"
                                : "decodebin caps=video/x-raw(ANY) expose-all-streams=false",
          " ! videoconvert ! video/x-raw,format=RGB ! videoscale ! "
          "video/x-raw,pixel-aspect-ratio=1/1 ! videoflip video-direction=",
          turn, " ! fakesink name=end sync=false async=false signal-handoffs=true num-buffers=1"),
      "base and good");
  g_signal_connect(pipeline.element("end").get(), "handoff", G_CALLBACK(post_picture), nullptr);
  pipeline.play();
  const Ref<GstMessage> message =
      pipeline.next_message(GST_MESSAGE_APPLICATION | GST_MESSAGE_EOS | GST_MESSAGE_ERROR, timeout);
  if (!message)
    throw no_picture_within(timeout);
  if (GST_MESSAGE_TYPE(message.get()) == GST_MESSAGE_EOS)
    throw Error(Errc::format, "the stream has ended");
  if (GST_MESSAGE_TYPE(message.get()) == GST_MESSAGE_ERROR)
    throw Error(Errc::format, "cannot make a picture of this stream", caps_clause(pipeline), ": ",
                text_of(message.get()));
  GstSample* picture = nullptr;
  gst_structure_get(gst_message_get_structure(message.get()), "sample", GST_TYPE_SAMPLE, &picture,
                    nullptr);
  return Ref<GstSample>(picture);
}

// The file appears whole or not at all.
void save(GstSample* rgb, const char* media_type, const std::string& file) {
  GError* error = nullptr;
  const Ref<GstSample> encoded(gst_video_convert_sample(
      rgb, Ref<GstCaps>(gst_caps_new_empty_simple(media_type)).get(), GST_CLOCK_TIME_NONE, &error));
  if (!encoded)
    throw Error(Errc::system, take_message(error),
                "; this command needs GStreamer's base and good plugins");
  GstBuffer* picture = gst_sample_get_buffer(encoded.get());
  std::string bytes(gst_buffer_get_size(picture), '\0');
  gst_buffer_extract(picture, 0, bytes.data(), bytes.size());
  if (!g_file_set_contents(file.c_str(), bytes.data(), std::ssize(bytes), &error))
    throw Error(Errc::system, "cannot write ", quote(file), ": ", take_message(error));
}

int run_snapshot(const Arguments& arguments) {
  const Duration timeout = arguments.seconds(timeout_key).value_or(default_timeout);
  const std::vector<std::string>& words = arguments.operands;
  if (words.size() != 2)
    throw Error(Errc::invalid, "snapshot needs an address and a file");
  const std::string& address = words[0];
  const char* media_type = media_type_for(words[1]);

  const wire::Status status = fetch_status(address, timeout);
  check_has_pictures(status.stream, address);
  gst_init(nullptr, nullptr);
  const Ref<GstSample> picture = wire::format_named(status.stream.format).has_planes()
                                     ? picture_by_batch(address, timeout)
                                     : picture_by_pipeline(address, status.stream, timeout);
  save(picture.get(), media_type, words[1]);
  return 0;
}

}  // namespace

const Command snapshot_command{"snapshot", "ADDRESS FILE",
                               "Saves a picture of the stream as FILE, which ends in .png or .jpg.",
                               snapshot_options.data(), run_snapshot};

}  // namespace cudaipc::command
