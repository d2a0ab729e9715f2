// SPDX-License-Identifier: LGPL-2.1-or-later
// Every message of the protocol. docs/protocol.md gives their meaning and order.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "os/location.h"
#include "wire/affine.h"
#include "wire/bytes.h"
#include "wire/layout.h"
#include "wire/limits.h"
#include "wire/readers.h"
#include "wire/tally.h"
#include "wire/tensor.h"

namespace cudaipc::wire {

// Any change to a message or to the rings needs a new number.
inline constexpr uint32_t protocol = 8;

// What every message of the handshake has, in the same place in every protocol.
struct Stamp {
  uint32_t signature = 0x43504943;  // "CIPC"
  uint32_t number = protocol;

  static void fields(auto& self, auto& io) { io(self.signature, self.number); }
  bool operator==(const Stamp&) const = default;
};

// Never reused, unlike addresses: a stale import of a reused address shows the old bytes.
using PoolId = uint64_t;
using SlotId = uint64_t;
// Counts the producer's frames from 1, so a gap is a drop.
using Sequence = uint64_t;

inline constexpr SlotId no_slot = 0;
inline constexpr uint64_t none = UINT64_MAX;
inline constexpr int64_t no_clock_time = INT64_MIN;

// Leaves room to add and subtract other times without overflow.
inline bool is_sane(int64_t clock_time) {
  return clock_time > INT64_MIN / 4 && clock_time < INT64_MAX / 4;
}

// It carries the consumer's ring, unless it is `status_only`.
struct Hello {
  static constexpr uint16_t type = 1;
  Stamp stamp;
  bool status_only = false;  // Answer with Status and close.
  bool lossless = false;
  bool taking = true;
  uint32_t window = 0;  // 0 follows the stream.
  std::string name;
  uint64_t frame_interval = 0;  // It wants a frame only this often, in nanoseconds.
  bool wants_downloads = false;
  bool wants_questions = false;
  std::string release = CUDAIPC_VERSION;
  bool follows_stream = false;  // It is lossless while the stream is not live. See Terms.
  bool wants_read_only = false;
  uint64_t rewind_ns = 0;
  uint64_t results_wait_ns = 0;     // See results_wait().
  bool wants_results_only = false;  // Frames without their pictures.
  bool wants_bell = false;

  static void fields(auto& self, auto& io) {
    io(self.stamp, self.status_only, self.lossless, self.taking, self.window, self.name,
       self.frame_interval, self.wants_downloads, self.wants_questions, self.release,
       self.follows_stream, self.wants_read_only, self.rewind_ns, self.results_wait_ns,
       self.wants_results_only, self.wants_bell);
  }
};

// What holds for one consumer until the next of these.
struct Terms {
  static constexpr uint16_t type = 24;
  bool is_live = true;
  bool lossless = false;
  uint32_t uid = 0;  // The consumer's, as the producer sees it.
  Readers readers;
  // A join in the graph waits for results. So every hop says how far it has come, and on a stream
  // that is not live a max-rate makes no consumer lossy.
  bool is_awaited = false;

  static void fields(auto& self, auto& io) {
    io(self.is_live, self.lossless, self.uid, self.readers, self.is_awaited);
  }
  bool operator==(const Terms&) const = default;
};

// It carries the producer's ring.
struct Welcome {
  static constexpr uint16_t type = 2;
  Stamp stamp;
  Sequence last_sequence = 0;
  int64_t monotonic_epoch = 0;    // See monotonic_epoch_ns().
  uint64_t consumer = 0;          // Its id in the producer's status.
  uint64_t stall_timeout_ns = 0;  // 0 is for ever.
  Terms terms;
  uint64_t history_ns = 0;
  bool starts_in_the_past = false;  // Until CaughtUp.

  static void fields(auto& self, auto& io) {
    io(self.stamp, self.last_sequence, self.monotonic_epoch, self.consumer, self.stall_timeout_ns,
       self.terms, self.history_ns, self.starts_in_the_past);
  }
};

// The producer's last word to a consumer that it turns away or disconnects. The reason comes first,
// so that a consumer of any protocol can show it.
struct Refusal {
  static constexpr uint16_t type = 3;
  std::string reason;
  Stamp stamp;

  static void fields(auto& self, auto& io) { io(self.reason, self.stamp); }
};

// It carries the pool's descriptor.
struct Pool {
  static constexpr uint16_t type = 4;
  PoolId id = 0;
  Location location;
  // A forwarded pool's id at the producer that made it. A process may get one pool by several ways,
  // and must import it once.
  PoolId origin = 0;
  PoolType kind = PoolType::automatic;
  uint64_t size = 0;       // Of a VMM block.
  bool is_chosen = false;  // The producer was told to use this type.

  PoolId first_id() const { return origin != 0 ? origin : id; }
  // A consumer that wants read-only memory must then copy its frames.
  bool is_writable_by_default() const { return kind == PoolType::mempool && !is_chosen; }

  static void fields(auto& self, auto& io) {
    io(self.id, self.location.backend, self.location.gpu, self.origin, self.kind, self.size,
       self.is_chosen);
  }
};

// It carries the write end of a pipe. Whoever has the read end keeps a lost consumer's holds until
// every copy of that is closed.
struct Lease {
  static constexpr uint16_t type = 19;

  PoolId pool = 0;  // That it has come along with. 0 for the connection's own.

  static void fields(auto& self, auto& io) { io(self.pool); }
};

struct Slot {
  static constexpr uint16_t type = 5;
  PoolId pool = 0;
  SlotId id = no_slot;
  uint64_t size = 0;
  ExportData export_data{};
  SlotId origin = no_slot;  // As Pool::origin.

  SlotId first_id() const { return origin != no_slot ? origin : id; }

  static void fields(auto& self, auto& io) {
    io(self.pool, self.id, self.size, self.export_data, self.origin);
  }
};

inline constexpr const char* tensors_caps = "application/x-cudaipc-tensors";

// Describes the frames that follow.
struct Stream {
  static constexpr uint16_t type = 6;
  Location location;
  std::string format;  // GStreamer's name for a raw video format. Empty for other payloads.
  uint32_t width = 0;
  uint32_t height = 0;
  uint32_t rate_numerator = 0;
  uint32_t rate_denominator = 1;
  std::string caps;         // May be empty for raw video, which the fields above describe.
  bool is_tensors = false;  // Its frames have tensors, and no bytes of their own.
  // The rest of raw video's caps, so that a stage without GStreamer can write new ones.
  std::string colorimetry;  // These two are empty where the caps do not say.
  std::string chroma_site;
  std::string other_caps;  // GStreamer's text for all other fields, each after a comma.
  // How raw video is to be displayed. The orientation is that of its tags, for any video.
  std::array<uint32_t, 2> pixel_aspect{1, 1};
  enum class Scan : uint8_t { progressive, interleaved, mixed, alternate } scan = Scan::progressive;
  Orientation orientation = Orientation::upright;

  Size size() const { return {width, height}; }
  // The width of a pixel over its height. That of a single field is twice as high.
  std::array<uint32_t, 2> shown_pixel_aspect() const {
    const auto [wide, high] = pixel_aspect;
    if (scan != Scan::alternate)
      return pixel_aspect;
    return wide % 2 == 0 ? std::array{wide / 2, high}
                         : std::array{wide, 2 * std::min<uint32_t>(high, INT32_MAX / 2)};
  }
  bool is_raw_video() const { return !format.empty(); }
  // Each frame stands alone.
  bool is_raw() const { return is_raw_video() || is_tensors; }

  static void fields(auto& self, auto& io) {
    io(self.location.backend, self.location.gpu, self.format, self.width, self.height,
       self.rate_numerator, self.rate_denominator, self.caps, self.is_tensors, self.location.is_mig,
       self.colorimetry, self.chroma_site, self.other_caps, self.pixel_aspect, self.scan,
       self.orientation);
  }
  bool operator==(const Stream&) const = default;
};

// A region of interest or a detection.
struct Region {
  int32_t x = 0;
  int32_t y = 0;
  int32_t width = 0;
  int32_t height = 0;
  float confidence = -1;  // Negative if unknown.
  uint64_t track = none;
  std::string label;
  int32_t id = 0;      // Positive and unique in its frame, once it is published.
  int32_t parent = 0;  // An id, if it is positive.
  // Tells it from the regions of other stages, which may have chosen the same id. 0 until it is
  // published.
  uint64_t identity = 0;
  uint32_t maker = 0;  // Random for each run of the stage that has first published it.
  Bytes attributes;    // Fields, as in an application's meta.
  Bytes native;        // What else GStreamer's metas had of it. Empty for a program's.

  static void fields(auto& self, auto& io) {
    io(self.x, self.y, self.width, self.height, self.confidence, self.track, self.label, self.id,
       self.parent, self.identity, self.maker, self.attributes, self.native);
  }
  bool operator==(const Region&) const = default;
};

// The GstBufferFlags that the link itself reads or sets.
namespace buffer_flag {
inline constexpr uint32_t discont = 1U << 6U;
inline constexpr uint32_t header = 1U << 10U;
inline constexpr uint32_t delta_unit = 1U << 13U;
inline constexpr uint32_t interlaced = 1U << 20U;
inline constexpr uint32_t top_field = 1U << 21U;
inline constexpr uint32_t one_field = 1U << 23U;
}  // namespace buffer_flag

// Names a frame for the whole graph.
struct FrameOrigin {
  uint64_t stream = 0;  // Random for each run of the first producer, and never 0 once published.
  Sequence frame = 0;   // Its sequence there.

  static void fields(auto& self, auto& io) { io(self.stream, self.frame); }
  bool operator==(const FrameOrigin&) const = default;
};

struct Frame {
  static constexpr uint16_t type = 7;
  Sequence sequence = 0;
  SlotId slot = no_slot;  // An empty frame has none.
  uint64_t size = 0;
  Layout layout;
  uint64_t pts = none;
  uint64_t dts = none;
  uint64_t duration = none;
  uint64_t offset = none;
  uint64_t offset_end = none;
  int64_t clock_time = no_clock_time;  // The PTS, or else the DTS, on CLOCK_MONOTONIC.
  uint32_t buffer_flags = 0;           // GstBufferFlags.
  bool dependent = false;              // Useless without the frame before it.
  std::vector<Region> regions;
  Bytes metas;
  uint64_t start = 0;  // Where in the slot its bytes begin.
  // In a default window, the packets of one slot take one place between them. So a burst of small
  // buffers is bounded by its bytes, and not by their number.
  bool is_packet = false;
  std::vector<Tensor> tensors;
  FrameOrigin origin;
  int64_t origin_time = 0;  // Its clock time at the first producer, or a file's PTS.
  // From its pixels to the unit square of the origin's picture. One with no picture has that of the
  // frame that it was made from.
  Affine view = Affine::unknown();
  Sequence passed = 0;  // No later frame has an origin up to this one, of the same stream.
  // Counts the drops and restarts at earlier hops. Unlike a flag, a count outlasts a frame that is
  // left out on the way.
  uint64_t earlier_gaps = 0;
  // Its producer has no memory for another slot. So it goes only to a lossless consumer that keeps
  // nothing else, and one that stalls cannot leave the producer without any.
  bool is_last_slot = false;

  uint64_t region_bytes() const {
    uint64_t bytes = 0;
    for (const Region& region : regions)
      bytes += 60 + region.label.size() + region.attributes.size() + region.native.size();
    return bytes;
  }
  // The slot that it would share as a packet.
  SlotId main_slot() const { return slot != no_slot || tensors.empty() ? slot : tensors[0].slot; }
  bool may_be_packet() const {
    const auto is_in_main_slot = [this](const Tensor& tensor) {
      return tensor.slot == main_slot();
    };
    return main_slot() != no_slot && size <= max_packet_payload &&
           std::ranges::all_of(tensors, is_in_main_slot) &&
           metas.size() + region_bytes() <= max_packet_metadata;
  }

  static void fields(auto& self, auto& io) {
    io(self.sequence, self.slot, self.size, self.layout, self.pts, self.dts, self.duration,
       self.offset, self.offset_end, self.clock_time, self.buffer_flags, self.dependent,
       self.regions, self.metas, self.start, self.is_packet, self.tensors, self.origin,
       self.origin_time, self.view, self.passed, self.earlier_gaps, self.is_last_slot);
  }
};

// What a consumer that wants results only gets of a frame.
inline Frame without_picture(Frame frame) {
  frame.slot = no_slot;
  frame.size = frame.start = 0;
  frame.layout = {};
  frame.dependent = frame.is_packet = frame.is_last_slot = false;
  return frame;
}

// As Frame::passed, for when no frame is sent.
struct Passed {
  static constexpr uint16_t type = 27;
  FrameOrigin origin;

  static void fields(auto& self, auto& io) { io(self.origin); }
};

// It carries the ear of the producer's bell.
struct Ear {
  static constexpr uint16_t type = 29;
  static void fields(auto& /*self*/, auto& /*io*/) {}
};

// A join behind this stage waits for its results. See Terms::is_awaited.
struct Awaited {
  static constexpr uint16_t type = 28;
  static void fields(auto& /*self*/, auto& /*io*/) {}
};

// So many of the frames since the last were left out for Hello::frame_interval, and are no drops.
struct LeftOut {
  static constexpr uint16_t type = 20;

  uint64_t frames = 0;
  bool is_a_gap = false;  // A decoder would have needed one of them.

  static void fields(auto& self, auto& io) { io(self.frames, self.is_a_gap); }
};

// The frames that follow are sent as they are published.
struct CaughtUp {
  static constexpr uint16_t type = 26;
  static void fields(auto& /*self*/, auto& /*io*/) {}
};

// A stage is waiting for a consumer of its own, and so is not the one that has stalled.
struct Waiting {
  static constexpr uint16_t type = 21;

  static void fields(auto& /*self*/, auto& /*io*/) {}
};

// Frames will be on this GPU. How is the consumer to get them?
struct Question {
  static constexpr uint16_t type = 22;

  Location location{Backend::cuda};

  static void fields(auto& self, auto& io) { io(self.location.gpu, self.location.is_mig); }
};

// From a route that goes by host memory, there is no way back on this connection.
struct Answer {
  static constexpr uint16_t type = 23;

  Uuid gpu{};
  Route route = Route::in_place;

  static void fields(auto& self, auto& io) { io(self.gpu, self.route); }
};

inline constexpr std::string_view segment_key = "segment";

// Travels in order with the frames, or upstream. The library does not look inside.
struct Event {
  static constexpr uint16_t type = 8;
  std::string key;
  bool sticky = false;  // Stream state: the newest of each key also goes to late joiners.
  Bytes payload;

  static void fields(auto& self, auto& io) { io(self.key, self.sticky, self.payload); }
};

template <class Payload>
Event event_of(const Payload& payload) {
  return {std::string(Payload::key), Payload::sticky, pack(payload)};
}

struct Release {
  static constexpr uint16_t type = 9;
  enum class Kind : uint8_t {
    used,
    dropped,    // The consumer never used these frames.
    passed_on,  // They leave its window. Its own consumers hold them, until a second release.
  };
  Kind kind = Kind::used;
  std::vector<Sequence> sequences;
  // The consumer measures these, because a producer reads releases only when it needs them.
  uint64_t held_ns = 0;  // From arrival to release, summed over the frames.
  Tally fence_waits;     // Since the last release.

  static void fields(auto& self, auto& io) {
    io(self.kind, self.sequences, self.held_ns, self.fence_waits);
  }
};

struct Retire {
  static constexpr uint16_t type = 10;
  PoolId pool = 0;

  static void fields(auto& self, auto& io) { io(self.pool); }
};

struct LetGo {
  static constexpr uint16_t type = 11;
  PoolId pool = 0;

  static void fields(auto& self, auto& io) { io(self.pool); }
};

// Changes these fields of the hello.
struct Demand {
  static constexpr uint16_t type = 12;
  bool taking = true;
  uint64_t frame_interval = 0;
  bool follows_stream = false;
  static void fields(auto& self, auto& io) {
    io(self.taking, self.frame_interval, self.follows_stream);
  }
};

// A stage forwards the frames to a consumer that wants read-only memory.
struct ReadOnly {
  static constexpr uint16_t type = 25;
  static void fields(auto& /*self*/, auto& /*io*/) {}
};

// A lossless consumer is now being skipped.
struct Stalled {
  static constexpr uint16_t type = 13;
  uint64_t timeout_ns = 0;

  static void fields(auto& self, auto& io) { io(self.timeout_ns); }
};

struct End {
  static constexpr uint16_t type = 14;
  Sequence last_sequence = 0;
  bool stopping = false;  // The producer was stopped before its stream ended.

  static void fields(auto& self, auto& io) { io(self.last_sequence, self.stopping); }
};

// The sender stops. The socket stays open for as long as the consumer holds frames.
struct Goodbye {
  static constexpr uint16_t type = 15;
  std::string failure;  // Empty for a clean stop.

  static void fields(auto& self, auto& io) { io(self.failure); }
};

struct ConsumerStatus {
  uint64_t id = 0;
  std::string name;
  uint32_t uid = 0;
  bool lossless = false;
  bool stalled = false;
  uint32_t window = 0;
  uint32_t held = 0;  // In its window.
  uint64_t frames = 0;
  uint64_t skipped = 0;
  Route route = Route::in_place;
  std::string release;
  Tally holds;                     // Of the frames that it has used and released.
  Tally fence_waits;               // For its GPU work on them.
  uint64_t oldest_hold_ns = none;  // The age of the oldest frame in its window.
  uint32_t passed_on = 0;          // Frames that only its own consumers still hold.

  static void fields(auto& self, auto& io) {
    io(self.id, self.name, self.uid, self.lossless, self.stalled, self.window, self.held,
       self.frames, self.skipped, self.route, self.release, self.holds, self.fence_waits,
       self.oldest_hold_ns, self.passed_on);
  }
};

// A producer whose frames a stage passes on.
struct Upstream {
  std::string address;    // As the stage sees it.
  uint64_t consumer = 0;  // The stage's id there.

  static void fields(auto& self, auto& io) { io(self.address, self.consumer); }
};

struct Status {
  static constexpr uint16_t type = 16;
  Stream stream;
  uint64_t frames = 0;
  uint64_t skipped = 0;
  uint64_t copied = 0;
  uint32_t held = 0;  // Slots that at least one consumer holds.
  uint32_t slots = 0;
  uint64_t pool_bytes = 0;
  uint64_t last_frame_age_ns = none;
  double frames_per_second = 0;
  std::vector<ConsumerStatus> consumers;
  PoolType pool_type = PoolType::automatic;  // Of its newest pool on a GPU, if it has had one.
  std::string release;
  std::vector<Upstream> upstreams;
  Tally fence_waits;  // From publishing a frame until the producer's GPU work on it is complete.
  Tally downloads;    // From publishing a frame until it is in host memory.

  static void fields(auto& self, auto& io) {
    io(self.stream, self.frames, self.skipped, self.copied, self.held, self.slots, self.pool_bytes,
       self.last_frame_age_ns, self.frames_per_second, self.consumers, self.pool_type, self.release,
       self.upstreams, self.fence_waits, self.downloads);
  }
};

using ToProducer =
    std::variant<Hello, Release, LetGo, Demand, Event, Goodbye, Waiting, Answer, ReadOnly, Awaited>;
using ToConsumer =
    std::variant<Welcome, Refusal, Pool, Slot, Stream, Frame, Event, Retire, Stalled, End, Goodbye,
                 Status, Lease, LeftOut, Question, Terms, CaughtUp, Passed, Ear>;

// How long a frame may wait for its results, given Hello::results_wait_ns.
inline std::chrono::nanoseconds results_wait(uint64_t asked, bool is_live) {
  return std::chrono::nanoseconds(asked == none && is_live ? 0
                                                           : std::min<uint64_t>(asked, INT64_MAX));
}

// How many frames a consumer that asked for `requested` may hold. Those that wait for their results
// come on top.
inline uint32_t window_for(uint32_t requested, const Stream* stream,
                           std::chrono::nanoseconds results_wait = {}) {
  const uint32_t own = requested != 0                     ? requested
                       : stream && stream->is_raw_video() ? default_video_window
                                                          : max_window;
  if (results_wait.count() == 0)
    return own;
  if (!stream || stream->rate_numerator == 0)
    return max_window;
  const double waiting = std::chrono::duration<double>(results_wait).count() *
                         stream->rate_numerator / stream->rate_denominator;
  return static_cast<uint32_t>(std::min<double>(own + std::ceil(waiting), max_window));
}

}  // namespace cudaipc::wire
