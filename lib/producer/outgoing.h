// SPDX-License-Identifier: LGPL-2.1-or-later
// A frame on its way out.
#pragma once

#include <future>
#include <optional>

#include "slots/ledger.h"
#include "slots/slot_ref.h"
#include "transport/backlog.h"

namespace cudaipc {

struct Outgoing {
  wire::Frame* frame = nullptr;
  // This process's own hold, if some parts are in another producer's slots. Whoever drops the last
  // copy must hold no lock.
  std::shared_ptr<void> upstream;
  std::optional<Location> gpu;  // Where its parts are, if any is on one.
  int64_t time = 0;             // By which a max-rate judges it.
};

// The GPU work behind a gate. It is not valid if there is none, and throws if the work has failed.
using Completion = std::shared_future<void>;

// A frame that is needed after its publisher has returned: by its fence, a download or the history.
// Destroy it with no lock held.
struct KeptFrame {
  // For a consumer that starts with it. With the frame's own time, a live source would take every
  // later frame for early by its age.
  void make_current(wire::Frame& copy) const {
    if (copy.clock_time != wire::no_clock_time)
      copy.clock_time += monotonic_ns() - published_at;
  }

  wire::Frame frame;
  std::shared_ptr<void> upstream;
  std::optional<Location> gpu;
  Garbage loans;
  std::vector<SlotRef::View> parts;  // Its pixels, and then its tensors.
  Completion written;
  Gate gate = 0;
  int64_t time = 0;
  int64_t published_at = 0;
};

// A frame's message, encoded for the first consumer that gets it and kept for the others.
class EncodedFrame {
 public:
  void forget() { bytes_.clear(); }
  wire::ByteView of(const wire::Frame& frame) {
    if (bytes_.empty())
      wire::Writer{bytes_}(frame);
    return bytes_;
  }

 private:
  wire::Bytes bytes_;
};

}  // namespace cudaipc
