// SPDX-License-Identifier: LGPL-2.1-or-later
// cudaipc clip: saves the compressed video around now. GStreamer parses it and writes the
// container.

#include <fcntl.h>

#include <sys/stat.h>
#include <array>
#include <csignal>
#include <iostream>

#include "commands.h"
#include "os/fd.h"
#include "pipeline.h"
#include "status/survey.h"

namespace cudaipc::command {
namespace {

using namespace std::chrono_literals;

enum ClipKey { before_key = first_key, after_key, force_key };
constexpr std::array<argp_option, 4> clip_options{{
    {"before", before_key, "SECONDS", 0, "How much of the past to take, by default 3."},
    {"after", after_key, "SECONDS", 0, "How long to go on, by default 2."},
    {"force", force_key, nullptr, 0, "Replace FILE if it exists."},
}};

volatile std::sig_atomic_t is_interrupted = 0;

// Both can be played when they are cut short.
const char* muxer_for(const std::string& file) {
  if (ending_of(file) == ".mp4")
    return "mp4mux fragment-duration=100";
  if (ending_of(file) == ".mkv")
    return "matroskamux offset-to-zero=true";
  throw Error(Errc::invalid, "the file's name must end in .mp4 or .mkv, and is ", quote(file));
}

std::string codec_of(const wire::Stream& stream, const std::string& address) {
  for (const char* codec : {"h264", "h265"}) {
    if (stream.caps.starts_with(cat("video/x-", codec)))
      return codec;
  }
  const std::string media_type =
      stream.is_raw_video() ? "video/x-raw" : stream.caps.substr(0, stream.caps.find(','));
  throw Error(Errc::format, "a clip needs H.264 or H.265, and the stream at ", quote(address),
              media_type.empty() ? " has not started" : " is " + quote(media_type),
              "; give the address of a sink in front of the decoder");
}

// It takes the place of an older file only once it has something in it.
class ClipFile {
 public:
  ClipFile(const std::string& name, bool may_replace)
      : name_(name), written_(may_replace ? cat(name, '.', getpid(), ".part") : name) {
    fd_ = Fd(open(written_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
    if (!fd_)
      throw Error(Errc::system, "cannot write ", quote(written_), ": ",
                  errno == EEXIST ? "it exists; add --force to replace it" : describe_errno(errno));
  }
  ClipFile(const ClipFile&) = delete;
  ~ClipFile() {
    if (!is_kept_)
      unlink(written_.c_str());
  }

  int fd() const { return fd_.get(); }
  bool is_kept() const { return is_kept_; }
  // What a muxer writes first may be only its header.
  void keep_if_it_plays(bool is_finished) {
    struct stat status {};
    const off_t size = fstat(fd(), &status) == 0 ? status.st_size : 0;
    first_size_ = first_size_ > 0 ? first_size_ : size;
    if (size > 0 && (is_finished || size != first_size_ || written_ == name_) &&
        !std::exchange(is_kept_, true))
      std::filesystem::rename(written_, name_);
  }

 private:
  const std::string name_;
  const std::string written_;
  Fd fd_;
  bool is_kept_ = false;
  off_t first_size_ = 0;
};

struct Progress {
  explicit Progress(GstElement* source) {
    GstStructure* stats = nullptr;
    g_object_get(source, "stats", &stats, nullptr);
    gst_structure_get(gst::adopt(stats).get(), "frames", G_TYPE_UINT64, &frames, "catching-up",
                      G_TYPE_BOOLEAN, &is_catching_up, "skipped", G_TYPE_UINT64, &skipped, nullptr);
  }

  guint64 frames = 0;
  guint64 skipped = 0;
  gboolean is_catching_up = FALSE;
};

// Returns what is wrong with the clip, if anything.
std::string record(Pipeline& pipeline, ClipFile& file, Time end) {
  const Ref<GstElement> source = pipeline.element("link");
  const Time give_up = end + 10s;
  std::string fault;
  std::optional<guint64> skipped_at_start;  // Those before the first key frame.
  pipeline.play();
  for (bool is_ending = false;;) {
    const Ref<GstMessage> message =
        pipeline.next_message(GST_MESSAGE_EOS | GST_MESSAGE_ERROR | GST_MESSAGE_WARNING, 20ms);
    const GstMessageType type = message ? GST_MESSAGE_TYPE(message.get()) : GST_MESSAGE_UNKNOWN;
    const Progress now(source.get());
    if (now.frames > 0) {
      file.keep_if_it_plays(type == GST_MESSAGE_EOS);
      skipped_at_start = skipped_at_start.value_or(now.skipped);
    }
    if (type == GST_MESSAGE_ERROR)
      return text_of(message.get());
    if (type == GST_MESSAGE_EOS)
      return fault.empty() && now.skipped > skipped_at_start ? "frames were dropped" : fault;
    if (type == GST_MESSAGE_WARNING && text_of(message.get()).starts_with("lost the producer"))
      fault = text_of(message.get());
    else if (type == GST_MESSAGE_WARNING)
      std::cerr << "cudaipc: " << text_of(message.get()) << '\n';

    const bool must_stop = is_interrupted || !fault.empty();
    if (now.frames == 0 && (must_stop || Clock::now() > give_up))
      return fault;
    const bool is_complete = now.frames > 0 && !now.is_catching_up && Clock::now() >= end;
    if ((must_stop || is_complete) && !std::exchange(is_ending, true))
      gst_element_send_event(source.get(), gst_event_new_eos());
  }
}

int run_clip(const Arguments& arguments) {
  const Duration before = arguments.seconds(before_key, 0).value_or(3s);
  const Duration after = arguments.seconds(after_key, 0).value_or(2s);
  const Time end = Clock::now() + after;
  if (arguments.operands.size() != 2)
    throw Error(Errc::invalid, "clip needs an address and a file");
  const std::string& address = arguments.operands[0];
  const std::string& name = arguments.operands[1];
  const char* muxer = muxer_for(name);
  const std::string codec = codec_of(fetch_status(address, 5s).stream, address);

  for (const int number : {SIGINT, SIGTERM, SIGHUP})
    std::signal(number, [](int) { is_interrupted = 1; });
  ClipFile file(name, arguments.has(force_key));
  gst_init(nullptr, nullptr);
  // A camera gives no decoding times, which a muxer needs where frames are reordered.
  const std::string stamper = codec + "timestamper";
  const bool has_stamper =
      Ref<GstObject>(GST_OBJECT_CAST(gst_element_factory_find(stamper.c_str()))) != nullptr;
  Pipeline pipeline(
      address,
      cat("client-name=cudaipc/clip timestamp-mode=original ! ", codec, "parse ! ",
          has_stamper ? stamper + " ! " : "", muxer, " ! fdsink sync=false fd=", file.fd()),
      "good and bad");
  g_object_set(pipeline.element("link").get(), "rewind", seconds(before), nullptr);

  const std::string fault = record(pipeline, file, end);
  if (!file.is_kept())
    throw Error(Errc::timeout,
                "no clip is written: ", fault.empty() ? "no key frame has come" : fault);
  if (!fault.empty())
    throw Error(Errc::system, "the clip ", quote(name), " is not whole: ", fault);
  return 0;
}

}  // namespace

const Command clip_command{
    "clip", "ADDRESS FILE",
    "Saves the H.264 or H.265 around now as FILE, which ends in .mp4 or .mkv.", clip_options.data(),
    run_clip};

}  // namespace cudaipc::command
