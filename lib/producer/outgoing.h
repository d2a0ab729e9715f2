// SPDX-License-Identifier: LGPL-2.1-or-later
// A frame on its way out.
#pragma once

#include <future>
#include <optional>

#include "slots/ledger.h"
#include "slots/slot_ref.h"
#include "transport/backlog.h"

namespace cudaipc {

// Of a frame's tensors, which are all the memory that a reader of results holds.
struct TensorPlaces {
  bool any_on_gpu = false;
  bool any_foreign = false;
};

struct Outgoing {
  wire::Frame* frame = nullptr;
  // This process's own hold, if some parts are in another producer's slots. Whoever drops the last
  // copy must hold no lock.
  std::shared_ptr<void> upstream;
  std::optional<Location> gpu;  // Where its parts are, if any is on one.
  int64_t time = 0;             // By which a max-rate judges it.
  TensorPlaces tensors;
};

// What a consumer needs room for, in its backlog and its window, to be sent a message.
struct Need {
  // More than the fields of any message take, apart from its text, lists and bytes.
  static constexpr size_t fixed_bytes = 512;

  static Need of(const wire::Stream& stream) { return {fixed_bytes + wire::size_of(stream)}; }
  static Need of(const wire::Event& event) { return {fixed_bytes + event.payload.size()}; }
  static Need of(const wire::Frame& frame) {
    return {fixed_bytes * (1 + frame.tensors.size()) + frame.metas.size() + frame.region_bytes(),
            &frame};
  }

  size_t bytes = 0;                    // Of the message.
  const wire::Frame* frame = nullptr;  // Null for any other message.
  bool is_unplaced = false;  // It is still to be downloaded, to a slot that it may not share.
  bool is_last_slot = false;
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

  Outgoing outgoing_as(wire::Frame& copy) const { return {&copy, upstream, gpu, time, tensors}; }

  wire::Frame frame;
  std::shared_ptr<void> upstream;
  std::optional<Location> gpu;
  Garbage loans;
  std::vector<SlotRef::View> parts;  // Its pixels, and then its tensors.
  Completion written;
  Gate gate = 0;
  int64_t time = 0;
  TensorPlaces tensors;
  int64_t published_at = 0;
};

// A frame's message, encoded for the first consumer that gets it and kept for the others.
class EncodedFrame {
 public:
  void forget() {
    whole_.clear();
    results_.reset();
  }
  const wire::Frame& results_of(const wire::Frame& frame) {
    if (!results_) {
      results_ = wire::without_picture(frame);
      results_bytes_ = wire::pack(*results_);
    }
    return *results_;
  }
  // `frame` may be what results_of() has returned.
  wire::ByteView of(const wire::Frame& frame) {
    if (results_ && &frame == &*results_)
      return results_bytes_;
    if (whole_.empty())
      wire::Writer{whole_}(frame);
    return whole_;
  }

 private:
  wire::Bytes whole_;
  std::optional<wire::Frame> results_;
  wire::Bytes results_bytes_;
};

}  // namespace cudaipc
