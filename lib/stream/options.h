// SPDX-License-Identifier: LGPL-2.1-or-later
// The options that the elements, C and Python have in common, with their defaults and their ranges.
//
// A struct lists its options once, in a static options(self, visit). The elements make their
// properties from that list, and values from C and Python are checked against it.
#pragma once

#include <span>

#include "consumer/options.h"
#include "producer/options.h"

namespace cudaipc {

struct Option {
  enum class Unit { seconds, whole_seconds, nanoseconds };
  struct Choice {
    const char* name;
    const char* meaning;
  };

  const char* name;
  const char* nick;
  const char* meaning;
  double least = 0;
  double most = INT32_MAX;
  Unit unit = Unit::seconds;  // Of a time, as the elements take it.
  // For an enumeration: its values from 0 on, and the name of its GType.
  std::span<const Choice> choices;
  const char* type_name = nullptr;
  double usual = 0;         // What the property of an option that is unset reads as.
  bool may_change = false;  // While an element runs.

  // As C and Python spell it.
  std::string name_in_programs() const;
};

inline constexpr double longest_history = 86'400;

enum class BackendChoice { automatic, cuda, host };
enum class IoMode { copy, import, automatic };

inline constexpr Option address_option{.name = "address",
                                       .nick = "Address",
                                       .meaning = "Socket path, or @name for an abstract socket",
                                       .may_change = true};

template <class Value>
inline constexpr bool is_optional = false;
template <class Value>
inline constexpr bool is_optional<std::optional<Value>> = true;

struct ProducerSettings : ProducerOptions {
  int device = -1;
  BackendChoice backend = BackendChoice::automatic;
  std::string allowed_uids;

  static constexpr auto backends = std::to_array<Option::Choice>(
      {{"auto", "Raw video and CUDA memory on the GPU, the rest in host memory"},
       {"cuda", "GPU memory"},
       {"host", "Sealed host memory"}});
  static constexpr auto pool_types = std::to_array<Option::Choice>(
      {{"auto", "A memory pool, or VMM once a C or Python consumer has joined"},
       {"mempool", "A CUDA memory pool"},
       {"vmm", "VMM blocks, which consumers map read-only"}});

  static void options(auto& self, const auto& visit) {
    visit(self.address, address_option);
    visit(self.device, Option{"cuda-device-id", "CUDA device",
                              "The GPU; -1 follows the pipeline's context", -1});
    visit(self.backend, Option{.name = "backend",
                               .nick = "Backend",
                               .meaning = "Where the frames live",
                               .choices = backends,
                               .type_name = "GstCUDAIpcBackend"});
    visit(self.pool_type, Option{.name = "pool-type",
                                 .nick = "Pool type",
                                 .meaning = "How frames on the GPU are kept",
                                 .choices = pool_types,
                                 .type_name = "GstCUDAIpcPoolType"});
    visit(self.admission.max_clients,
          Option{"max-clients", "Maximum clients", "Refuse consumers beyond this many", 1});
    visit(self.admission.allow_lossless, Option{"allow-lossless", "Allow lossless",
                                                "Admit consumers that the producer must wait for"});
    visit(self.keep_last, Option{"keep-last", "Keep last",
                                 "Give a consumer that joins the newest frame at once, with those "
                                 "that it needs to decode that"});
    visit(self.history, Option{"history", "History",
                               "Seconds of the stream that are kept for consumers that rewind", 0,
                               longest_history});
    visit(
        self.stall_timeout,
        Option{.name = "stall-timeout",
               .nick = "Stall timeout",
               .meaning =
                   "Seconds that a lossless consumer may block the producer before it is skipped; "
                   "0 waits for ever, as a stream that is not live does if this is unset",
               .usual = 5});
    visit(self.min_clients, Option{.name = "min-clients",
                                   .nick = "Minimum clients",
                                   .meaning = "Start only when this many consumers have connected; "
                                              "unset is 1 for a stream that is not live"});
    visit(self.admission.perms,
          Option{.name = "perms",
                 .nick = "Permissions",
                 .meaning = "The socket file's mode; unset is 0600, or 0660 in a setgid directory",
                 .most = UINT32_MAX,
                 .usual = 0600});
    visit(self.allowed_uids,
          Option{"allowed-uids", "Allowed uids",
                 "If set, admit only these uids (such as 1000,1001) and the sink's own"});
  }

  // Throws for a value that is out of its range.
  ProducerOptions for_link(ProducerNotifier::Observer its_observer, Log its_log) const;
};

struct JoinOptions {
  std::vector<std::string> results;  // Addresses.
  std::optional<Duration> results_wait;
  Duration results_max_age = std::chrono::seconds(1);
};

// Of a list such as "/run/a, /run/b".
std::vector<std::string> items_in(std::string_view list);

struct ConsumerSettings : ConsumerOptions {
  IoMode io_mode = IoMode::automatic;
  std::string allowed_producers;
  JoinOptions join;

  static constexpr auto io_modes = std::to_array<Option::Choice>(
      {{"copy", "Always copy"}, {"import", "Never copy"}, {"auto", "Copy only where needed"}});
  static constexpr auto backends = std::to_array<Option::Choice>(
      {{"auto", "The producer's GPU, or else another, or else host memory"},
       {"cuda", "A GPU, or an error"},
       {"host", "Host memory, without loading CUDA"}});

  static void options(auto& self, const auto& visit) {
    visit(self.address, address_option);
    visit(self.wishes.ordinal,
          Option{"cuda-device-id", "CUDA device", "The GPU; -1 prefers the producer's", -1});
    visit(self.wishes.memory, Option{.name = "backend",
                                     .nick = "Backend",
                                     .meaning = "Where to have frames that are on a GPU",
                                     .choices = backends,
                                     .type_name = "GstCUDAIpcSrcBackend"});
    visit(self.lossless, Option{"lossless", "Lossless",
                                "Make the producer wait, instead of dropping old frames; unset is "
                                "true for a stream that is not live"});
    visit(self.io_mode, Option{.name = "io-mode",
                               .nick = "I/O mode",
                               .meaning = "Whether frames are used in place",
                               .choices = io_modes,
                               .type_name = "GstCUDAIpcIoMode"});
    visit(self.allowed_producers,
          Option{
              "allowed-uids", "Allowed uids",
              "Other users whose producer is accepted at an address that anyone could have taken"});
    visit(self.buffer_size,
          Option{.name = "buffer-size",
                 .nick = "Buffer size",
                 .meaning = "Raw video frames that may wait, kept below the window",
                 .least = 1,
                 .usual = usual_buffer_size});
    visit(self.window, Option{"window", "Window",
                              "Frames held at once; 0 means 8 for raw video, 64 for the rest", 0,
                              wire::max_window});
    visit(self.name, Option{"client-name", "Client name",
                            "How the producer names this consumer; by default program/element"});
    visit(self.connection_timeout,
          Option{.name = "connection-timeout",
                 .nick = "Connection timeout",
                 .meaning = "Whole seconds to wait for a producer; 0 waits for ever",
                 .unit = Option::Unit::whole_seconds});
    visit(self.rewind,
          Option{"rewind", "Rewind", "Start this many seconds in the past, at a key frame", 0,
                 longest_history});
    visit(self.forward_eos, Option{"forward-eos", "Forward EOS",
                                   "End with the producer, instead of waiting for the next"});
    visit(self.busy_poll,
          Option{.name = "busy-poll",
                 .nick = "Busy poll",
                 .meaning = "Nanoseconds to poll for the next frame before sleeping",
                 .unit = Option::Unit::nanoseconds});
    visit(self.wake_ahead,
          Option{.name = "wake-ahead",
                 .nick = "Wake ahead",
                 .meaning = "Nanoseconds to poll before and after the next frame is due",
                 .unit = Option::Unit::nanoseconds});
    visit(self.max_rate,
          Option{.name = "max-rate",
                 .nick = "Maximum rate",
                 .meaning = "Evenly spaced frames a second, as a decimal number; 0 takes them all",
                 .may_change = true});
    visit(self.join.results,
          Option{"results", "Results",
                 "Addresses of the streams whose results go on these frames, separated by commas"});
    visit(self.join.results_wait, Option{"results-wait", "Results wait",
                                         "Seconds that a frame may wait for its results; unset is "
                                         "for ever for a stream that is not live"});
    visit(self.join.results_max_age,
          Option{"results-max-age", "Results maximum age",
                 "Seconds for which an earlier result is reused; 0 takes only a frame's own"});
  }

  // Throws for a value that is out of its range.
  ConsumerOptions for_link(ConsumerNotifier::Observer its_observer, Log its_log) const;
};

}  // namespace cudaipc
