// SPDX-License-Identifier: LGPL-2.1-or-later
// A frame on its way out, in the forms that consumers may get it in.

#pragma once

#include <future>
#include <optional>

#include "slots/foreign.h"
#include "slots/slot_ref.h"
#include "wire/messages.h"

namespace cudaipc {

struct Outgoing {
  // All in slots of our own. For a forwarded frame that is a copy, and null until one is made.
  wire::Frame* own = nullptr;
  // The last slot that memory allows goes only to a lossless consumer that holds nothing else, so
  // that one which stalls cannot leave the producer without any.
  bool is_last_slot = false;
  // In another producer's slots. Its ids are valid only if `origin` is set.
  wire::Frame* forwarded = nullptr;
  const ForeignFrame* origin = nullptr;
  bool leaves_room = false;  // The origin's answer, which must not change while forms are chosen.
  int64_t time = 0;          // See FrameThinner::time_of().

  std::optional<Location> gpu;  // Where its parts are, if any is on one.

  wire::Frame& any() const { return own ? *own : *forwarded; }
};

// Where a frame's pixels and then its tensors are in this process. Whoever has it keeps the slots.
using Sources = std::vector<SlotRef::View>;

// The GPU work behind a gate. It is not valid if there is none, and throws if the work has failed.
using Completion = std::shared_future<void>;

// The newest raw frame, for keep-last.
struct LastFrame {
  wire::Frame frame;
  std::optional<ForeignFrame> origin;
  std::vector<std::shared_ptr<void>> loans;  // Destroy them with no lock held.
  uint64_t gate = 0;
  int64_t published_at = 0;
  std::optional<Location> gpu;
  Sources sources;
  Completion written;

  // With its own time, a live source would take every later frame for early by the frame's age.
  wire::Frame as_of_now() const;
};

// One form of a frame, encoded for the first consumer that gets it and kept for the others.
class EncodedFrame {
 public:
  void forget() { bytes_.clear(); }
  wire::ByteView of(const wire::Frame& frame);

 private:
  wire::Bytes bytes_;
};

}  // namespace cudaipc
