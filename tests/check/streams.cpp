// SPDX-License-Identifier: LGPL-2.1-or-later
// Splitting a pipeline changes nothing that downstream can see: real containers and codecs give the
// same packets, pictures and samples through a link as they do without one.

#include <future>
#include <numeric>

#include "check/clips.h"
#include "check/pipelines.h"
#include "check/recording.h"

namespace cudaipc::test::streams_suite {

namespace {

enum class Media { video, audio };

struct Row {
  const char* name;
  Media media;
  const char* file;
  const char* reader;
  const char* encoding;    // FFmpeg's arguments after the input.
  const char* decoders;    // The first that is installed.
  const char* cut = "";    // If set, FFmpeg's arguments to cut the file without encoding it again.
  const char* muxer = "";  // If set, its bytes cross, and `demuxer` follows the link.
  const char* demuxer = "";
  size_t bytes_or_pictures = 0;  // If set, how much the whole file decodes to.
};

#define H264 "-c:v libx264 -g 10 -sc_threshold 0 -bf 2"
constexpr const char* h264 = "nvh264dec avdec_h264";
constexpr const char* aac = "-c:a aac -aac_pns 0";
using enum Media;

// clang-format off
constexpr auto rows = std::to_array<Row>({
  {"h264_in_mp4", video, "h264.mp4", "qtdemux ! h264parse", H264, h264},
  {"h264_in_a_cut_mp4", video, "long.mp4", "qtdemux ! h264parse", "-t 3 -c:v libx264 -g 50 -sc_threshold 0", h264, "-ss 0.6", "", "", 60},
  {"h264_in_mpeg_ts", video, "h264.ts", "tsdemux ! h264parse", H264, h264},
  {"h264_in_flv", video, "h264.flv", "flvdemux ! h264parse", H264, h264},
  {"h265_in_matroska", video, "h265.mkv", "matroskademux ! h265parse", "-c:v libx265 -x265-params keyint=10:open-gop=0:log-level=error", "nvh265dec avdec_h265"},
  {"vp9_in_webm", video, "vp9.webm", "matroskademux ! vp9parse", "-c:v libvpx-vp9 -g 10 -speed 8", "vp9dec nvvp9dec"},
  {"mpeg4_in_avi", video, "mpeg4.avi", "avidemux ! mpeg4videoparse", "-c:v mpeg4 -g 10", "avdec_mpeg4"},
  {"jpeg_in_quicktime", video, "jpeg.mov", "qtdemux", "-c:v mjpeg", "jpegdec"},
  {"aac_in_mp4", audio, "aac.m4a", "qtdemux ! aacparse", aac, "avdec_aac"},
  {"aac_in_a_cut_mp4", audio, "aac.m4a", "qtdemux ! aacparse", aac, "avdec_aac", "-ss 0.25"},
  {"opus_in_webm", audio, "opus.webm", "matroskademux", "-t 1.003 -c:a libopus", "opusdec", "", "", "", size_t{48144} * 2},
  {"vorbis_in_ogg", audio, "vorbis.ogg", "oggdemux", "-c:a libvorbis", "vorbisdec"},
  {"mp3", audio, "sound.mp3", "mpegaudioparse", "-c:a libmp3lame -id3v2_version 0", "mpg123audiodec"},
  {"flac", audio, "sound.flac", "flacparse", "-c:a flac -frame_size 1024", "flacdec"},
  {"pcm_in_wav", audio, "sound.wav", "wavparse", "-c:a pcm_s16le", "identity"},
  {"a_stream_of_mpeg_ts", video, "h264.mp4", "qtdemux", H264, h264, "", "h264parse config-interval=-1 ! mpegtsmux", "tsdemux ! h264parse"},
  {"a_stream_of_fragmented_mp4", video, "h264.mp4", "qtdemux", H264, h264, "", "h264parse ! mp4mux fragment-duration=150 streamable=true", "qtdemux"},
  {"a_stream_of_matroska", video, "h264.mp4", "qtdemux", H264, h264, "", "h264parse ! matroskamux streamable=true min-cluster-duration=0", "matroskademux"},
  {"a_stream_of_flv", video, "h264.mp4", "qtdemux", H264, h264, "", "h264parse ! flvmux streamable=true", "flvdemux ! h264parse"},
});
// clang-format on

enum class Course { whole, seek, late };

struct Mode {
  const char* source;
  bool is_paced;
  bool keeps_timestamps;
};

constexpr Mode direct{nullptr, false, true};
constexpr std::array modes{Mode{"lossless=true timestamp-mode=original", false, true},
                           Mode{"lossless=true", false, false}, Mode{"", true, false}};

// The two halves of a pipeline.
struct Halves {
  std::string first;
  std::string second;
  bool crosses_decoded;
};

struct Result {
  std::vector<Recording::Buffer> crossed;
  std::vector<std::string> events;
  std::vector<std::string> events_sent;
  std::vector<Recording::Buffer> decoded;
  uint64_t skipped = 0;
  size_t warnings = 0;
};

// Holds up a stream at its thirteenth frame, which is no key frame, until opened or flushed.
class Gate {
 public:
  explicit Gate(GstElement* element) : pad_(gst_element_get_static_pad(element, "src")) {
    const auto hold = [](GstPad* pad, GstPadProbeInfo*, gpointer data) {
      auto& self = *static_cast<Gate*>(data);
      if (++self.count_ == 13)
        EVENTUALLY(self.is_open_ || GST_PAD_IS_FLUSHING(pad));
      // Our pad flushes a moment before the next one does, which could still take the frame.
      return GST_PAD_IS_FLUSHING(pad) ? GST_PAD_PROBE_DROP : GST_PAD_PROBE_OK;
    };
    gst_pad_add_probe(pad_.get(), GST_PAD_PROBE_TYPE_BUFFER, hold, this, nullptr);
  }

  void await() { EVENTUALLY(count_ >= 13); }
  void open() { is_open_ = true; }
  void seek() {
    CHECK(gst_pad_send_event(
        pad_.get(), gst_event_new_seek(1, GST_FORMAT_TIME,
                                       GstSeekFlags(GST_SEEK_FLAG_FLUSH | GST_SEEK_FLAG_ACCURATE),
                                       GST_SEEK_TYPE_SET, 600 * GST_MSECOND, GST_SEEK_TYPE_SET,
                                       920 * GST_MSECOND)));
  }

 private:
  Ref<GstPad> pad_;
  std::atomic<int> count_ = 0;
  std::atomic<bool> is_open_ = false;
};

Result run(const Halves& halves, Course course, const Mode& mode) {
  static std::atomic<int> links = 0;
  const std::string where = cat(" address=", address(cat("link", ++links)), ' ');
  const std::string second = cat("! identity name=crossed ! ", halves.second,
                                 " ! fakesink name=end sync=false async=false");
  const bool is_late = course == Course::late;
  Pipeline producer(halves.first + (mode.source ? "! " + sink(cat(where, "sync=", mode.is_paced,
                                                                  " min-clients=", !is_late))
                                                : second));
  std::optional<Pipeline> linked;
  if (mode.source)
    linked.emplace(src(where + mode.source) + second);
  Pipeline& consumer = linked ? *linked : producer;
  Recording crossed(consumer.element("crossed"));
  Recording sent(producer.element("gate"));
  Recording decoded(consumer.element("end"));
  Gate gate(producer.element("gate"));

  if (course == Course::whole)
    gate.open();
  producer.play();
  if (linked && !is_late)
    linked->play();
  gate.await();
  if (course == Course::seek) {
    // The sink plays before its pipeline has finished changing state, and a flush would race that.
    CHECK_EQ(gst_element_get_state(producer.get(), nullptr, nullptr, 20 * GST_SECOND),
             GST_STATE_CHANGE_SUCCESS);
    gate.seek();
  }
  if (linked && is_late) {
    linked->play().await_element_message("cudaipc-connected");
    EVENTUALLY(producer.clients() == 1);
    // This has the sink read what the source has said, such as that it now takes frames.
    producer.stats("sink");
  }
  gate.open();
  consumer.await(GST_MESSAGE_EOS);

  Result result{
      crossed.buffers(),
      crossed.events(),
      sent.events(),
      decoded.shown(),
      linked ? linked->stat("src", "skipped") : 0,
      producer.count(GST_MESSAGE_WARNING) + (linked ? linked->count(GST_MESSAGE_WARNING) : 0)};
  std::ranges::sort(result.events);
  std::ranges::sort(result.events_sent);
  consumer.set_state(GST_STATE_NULL);
  producer.set_state(GST_STATE_NULL);
  return result;
}

using Buffers = std::vector<Recording::Buffer>;

Buffers since_the_seek(Buffers buffers) {
  CHECK(!buffers.empty());
  std::erase_if(buffers,
                [last = buffers.back().segment](const auto& b) { return b.segment != last; });
  return buffers;
}

Buffers without_headers(Buffers buffers) {
  std::erase_if(buffers, [](const auto& buffer) { return buffer.is_header; });
  return buffers;
}

size_t bytes_in(const Buffers& buffers) {
  return std::accumulate(buffers.begin(), buffers.end(), size_t{0},
                         [](size_t sum, const auto& buffer) { return sum + buffer.size; });
}

// `got` must be the end of `wanted`, or the other way round, with the same spacing in time.
void check_same_end(const Buffers& got, const Buffers& wanted, bool has_timestamps,
                    bool has_spacing) {
  CHECK(!got.empty() && !wanted.empty());
  std::optional<int64_t> lead;
  for (auto a = got.rbegin(), b = wanted.rbegin(); a != got.rend() && b != wanted.rend();
       ++a, ++b) {
    CHECK_EQ(cat(a - got.rbegin(), " from the end: ", a->content),
             cat(a - got.rbegin(), " from the end: ", b->content));
    if (has_timestamps)
      CHECK_EQ(a->details, b->details);
    if (has_spacing && a->running_time && b->running_time) {
      lead = lead.value_or(*a->running_time - *b->running_time);
      CHECK_EQ((*a->running_time - *b->running_time - *lead) / int64_t{GST_MSECOND}, 0);
    }
  }
}

void compare(const Row& row, const Halves& halves, Course course, const Mode& mode,
             const Result& got, const Result& wanted) {
  CHECK_EQ(got.warnings, wanted.warnings);
  const bool is_muxed = *row.muxer;
  const bool may_drop = halves.crosses_decoded && row.media == video && mode.is_paced;
  if (may_drop && got.skipped > 0) {
    // A lossy consumer on a busy machine. It has the other pictures, and has counted these.
    CHECK(course != Course::whole || got.decoded.size() + got.skipped == wanted.decoded.size());
    for (const Recording::Buffer& picture : course == Course::seek ? Buffers() : got.decoded)
      CHECK(std::ranges::count(wanted.decoded, picture.content, &Recording::Buffer::content) > 0);
    return;
  }
  if (course != Course::late)
    CHECK_EQ(got.skipped, 0);

  if (course == Course::whole) {
    CHECK_EQ(got.crossed.size(), wanted.crossed.size());
    CHECK_EQ(got.decoded.size(), wanted.decoded.size());
    if (row.bytes_or_pictures > 0)
      CHECK_EQ(row.media == video ? got.decoded.size() : bytes_in(got.decoded),
               row.bytes_or_pictures);
  } else if (course == Course::seek) {
    // The pre-roll is not shown, and neither is anything after the seek's stop.
    if (halves.crosses_decoded)
      CHECK_EQ(got.decoded.size(), 12 + wanted.decoded.size());
    else
      CHECK_EQ(bytes_in(since_the_seek(got.decoded)), bytes_in(wanted.decoded));
  } else {
    CHECK(got.decoded.size() < wanted.decoded.size());
    // It starts at the next key frame, and every clip has ten frames after that.
    CHECK(got.decoded.size() >= (row.media == video ? 10U : 1U));
  }

  const bool is_late = course == Course::late;
  Buffers packets = is_late ? without_headers(got.crossed) : got.crossed;
  Buffers wanted_packets = is_late ? without_headers(wanted.crossed) : wanted.crossed;
  Buffers decoded = got.decoded;
  if (is_late && !mode.keeps_timestamps) {
    // A live source moves up to zero what was due just before its pipeline started.
    for (Buffers* buffers : {&packets, &decoded}) {
      for (Recording::Buffer& buffer : *buffers) {
        if (buffer.running_time < int64_t{GST_USECOND})
          buffer.running_time.reset();
      }
    }
  }
  if (course == Course::seek && !halves.crosses_decoded) {
    // How many come after the stop depends on when the decoder says that it has had enough.
    packets = since_the_seek(packets);
    packets.resize(std::min(packets.size(), wanted_packets.size()));
    wanted_packets.resize(packets.size());
  }
  // A muxer's bytes hold the time of day.
  if (!is_muxed)
    check_same_end(packets, wanted_packets, mode.keeps_timestamps, true);
  // A sound decoder's output depends on what it has had before.
  if (row.media == video || course == Course::whole || halves.crosses_decoded)
    check_same_end(decoded, wanted.decoded, false,
                   !is_muxed || (mode.keeps_timestamps && !is_late));
  if (course == Course::whole && mode.keeps_timestamps && !is_muxed && !halves.crosses_decoded) {
    // In any order between two buffers, since some demuxers send tags before their segment.
    for (size_t i = 0; i < std::min(got.events.size(), got.events_sent.size()); ++i)
      CHECK_EQ(got.events[i], got.events_sent[i]);
    CHECK_EQ(got.events.size(), got.events_sent.size());
  }
}

std::vector<Halves> ways_to_split(const Row& row) {
  const std::string decoder = any_element(row.decoders);
  for (const std::string part : {row.reader, row.muxer, row.demuxer}) {
    std::istringstream words(part);
    for (std::string word; words >> word;) {
      if (word != "!" && word.find('=') == std::string::npos)
        need_elements({word.c_str()});
    }
  }
  std::string file =
      clip(row.file, cat("-f lavfi -i ",
                         row.media == video ? "testsrc2=s=192x160:r=25" : "sine=r=48000:f=777",
                         " -t 1.2 ", row.encoding));
  if (*row.cut)
    file = clip(cat("cut-", row.file), cat(row.cut, " -i ", row.file, " -c copy"));

  const std::string parsed = cat("filesrc location=", file, " ! ", row.reader, " ! ");
  const std::string gate = "identity name=gate ";
  const std::string decode =
      cat(decoder, " ! ", row.media == video ? "video/x-raw" : "audio/x-raw");
  const std::string parser = row.decoders == std::string_view(h264) ? "h264parse ! " : "";
  if (decoder == "identity")
    return {{parsed + gate, decoder, true}};
  if (*row.muxer)
    return {{cat(parsed, gate, "! ", row.muxer, ' '), cat(row.demuxer, " ! ", decode), false}};
  return {{parsed + gate, parser + decode, false},
          {cat(parsed, parser, decode, " ! ", gate), "identity", true}};
}

bool can_seek_in(const Row& row) {
  // After a seek in a file with no sound, the flvdemux of 1.26.2 pushes to a pad that it lacks.
  const bool trips = GST_VERSION_MINOR == 26 && std::string_view(row.file).ends_with(".flv");
  return !*row.muxer && !trips;
}

template <size_t index>
void compare_row() {
  const Row& row = rows.at(index);
  struct Case {
    Halves halves;
    Course course;
    Mode mode;
    std::shared_future<Result> got;
    std::shared_future<Result> wanted;
  };
  // All at once, since the paced ones take as long as the clip.
  std::vector<Case> cases;
  for (const Halves& halves : ways_to_split(row)) {
    const auto start = [&](Course course, const Mode& mode) {
      return std::async(std::launch::async, run, halves, course, mode).share();
    };
    const std::shared_future<Result> whole = start(Course::whole, direct);
    for (const Course course : {Course::whole, Course::seek, Course::late}) {
      if (course == Course::seek && !can_seek_in(row))
        continue;
      const auto wanted = course == Course::seek ? start(course, direct) : whole;
      for (const Mode& mode : modes)
        cases.push_back({halves, course, mode, start(course, mode), wanted});
    }
  }
  for (const Case& one : cases) {
    one.got.wait();
    one.wanted.wait();
  }
  for (const auto& [halves, course, mode, got, wanted] : cases) {
    set_case(cat(halves.crosses_decoded ? "decoded, " : "compressed, ",
                 std::array{"whole", "after a seek", "joined late"}.at(static_cast<size_t>(course)),
                 ", ", *mode.source ? mode.source : "default properties"));
    compare(row, halves, course, mode, got.get(), wanted.get());
  }
}

const auto registrations = []<size_t... index>(std::index_sequence<index...>) {
  return std::array{
      Registration(__FILE__, rows.at(index).name, On::every_target, compare_row<index>)...};
}
(std::make_index_sequence<rows.size()>());

}  // namespace

}  // namespace cudaipc::test::streams_suite
