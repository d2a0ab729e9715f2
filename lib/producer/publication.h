// SPDX-License-Identifier: LGPL-2.1-or-later
// One frame in the publisher's hands, and the slots that it lies in.
#pragma once

#include <span>

#include "producer/arena.h"
#include "producer/outgoing.h"
#include "wire/codec.h"

namespace cudaipc {

// Names the slot of a frame's pixels, at index 0, or of one of its tensors.
[[gnu::hot]] inline void place(wire::Frame& frame, size_t index, const SlotRef& part) {
  const SlotRef::View& view = part.view();
  frame.is_last_slot |= view.is_last;
  if (index > 0) {
    frame.tensors[index - 1].slot = part.slot_id();
    frame.tensors[index - 1].start = view.start;
    frame.tensors[index - 1].is_downloaded = false;
  } else {
    frame.slot = part.slot_id();
    frame.start = view.start;
  }
  // The first part that has a slot decides.
  if (index == 0 || (index == 1 && frame.slot == wire::no_slot))
    frame.is_packet = view.is_packet;
}

class Publication {
 public:
  // Lends a slot for a copy, or none.
  using Lend = std::function<Loan(Device& device, uint64_t size, bool is_picture)>;

  // Writes the parts' slots into the frame, and throws if that is not valid. The frame and the
  // slots must outlive it.
  [[gnu::hot]] Publication(wire::Frame& frame, const Parts& given)
      : parts_{given.pixels ? given.pixels : &nothing},
        count_(1 + given.tensors.size()),
        outgoing_{
            .frame = &frame,
            .upstream = given.upstream,
            .time = frame.clock_time != wire::no_clock_time ? frame.clock_time : monotonic_ns()} {
    if (!given.tensors.empty()) {
      wire::check_names(frame.tensors);
      assert(given.tensors.size() == frame.tensors.size());
      std::ranges::copy(given.tensors, parts_.begin() + 1);
    }
    for (size_t i = 0; i < count_; ++i) {
      const SlotRef::View& view = parts_[i]->view();
      if ((i == 0 ? frame.size : frame.tensors[i - 1].size()) > view.size)
        throw Error(Errc::invalid, "a frame that is larger than its slot");
      if (!view.is_on_gpu())
        continue;
      const Location location = view.device->location();
      if (outgoing_.gpu.value_or(location) != location)
        throw Error(Errc::invalid, "a frame and its tensors must not be on two GPUs");
      outgoing_.gpu = location;
    }
    place_parts();
    wire::check(frame);
  }

  const Outgoing& outgoing() const { return outgoing_; }
  // A file is published at any speed, and is to be thinned out in the same way on every run.
  void judge_by_pts() {
    if (outgoing_.frame->pts < INT64_MAX / 4)
      outgoing_.time = static_cast<int64_t>(outgoing_.frame->pts);
  }
  [[gnu::hot]] bool has_foreign_parts() const { return std::ranges::any_of(parts(), is_foreign); }
  // The device of the work on our own parts, or null if there is none.
  [[gnu::hot]] Device* own_device() const {
    Device* device = nullptr;
    for (const SlotRef* part : parts()) {
      if (*part && !is_foreign(part) && (!device || part->view().is_on_gpu()))
        device = part->view().device;
    }
    return device;
  }

  [[gnu::hot]] void mark_published() const {
    for (const SlotRef* part : parts())
      part->mark_published();
  }

  // With the producer's mutex. Gives the foreign parts our ids. False if they cannot be forwarded.
  [[gnu::hot]] bool adopt(Allocator& slots, const std::weak_ptr<ForeignPool::Follower>& follower) {
    if (!outgoing_.upstream)
      return false;
    wire::Frame& frame = *outgoing_.frame;
    for (size_t i = 0; i < count_; ++i) {
      const SlotRef::View& view = parts_[i]->view();
      if (!view.foreign)
        continue;
      if (!slots.may_adopt(*view.foreign))
        return false;
      (i == 0 ? frame.slot : frame.tensors[i - 1].slot) =
          slots.adopt(*view.foreign, *view.slot, follower);
    }
    // Our id for one slot may have been their id for another.
    frame.is_packet = frame.is_packet && frame.may_be_packet();
    return true;
  }

  // Without it. Replaces them with copies, from the part `first` on. False if there is no slot for
  // one.
  bool copy(const Lend& lend, size_t first = 0) {
    const wire::Frame& frame = *outgoing_.frame;
    copies_.reserve(count_);  // parts_ points into it.
    for (size_t i = first; i < count_; ++i) {
      const SlotRef::View& from = parts_[i]->view();
      if (!from.foreign)
        continue;
      const uint64_t size = i == 0 ? frame.size : from.size;
      const Loan& loan =
          copies_.emplace_back(lend(*from.device, size, i == 0 && frame.layout.plane_count > 0));
      if (!loan)
        return place_parts(), false;
      const Backend memory = from.device->location().backend;
      from.device->copy(std::array{Copy::bytes(loan.data(), memory, from.data, memory, size)});
      parts_[i] = &loan;
    }
    if (!has_foreign_parts())
      outgoing_.upstream.reset();
    place_parts();
    return true;
  }

  // With it. Keeps the slots from being reused or freed.
  void keep_in(KeptFrame& kept) const {
    kept.upstream = outgoing_.upstream;
    kept.gpu = outgoing_.gpu;
    kept.tensors = outgoing_.tensors;
    // First, since a loan that could not be added would be given back under the mutex.
    kept.loans.reserve(count_);
    for (const SlotRef* part : parts()) {
      kept.parts.push_back(part->view());
      if (*part)
        kept.loans.push_back(part->keep());
    }
  }

 private:
  static constexpr ForeignRef nothing{};

  static bool is_foreign(const SlotRef* part) { return part->view().foreign != nullptr; }

  std::span<const SlotRef* const> parts() const { return {parts_.data(), count_}; }
  [[gnu::hot]] void place_parts() {
    wire::Frame& frame = *outgoing_.frame;
    frame.is_last_slot = false;
    for (size_t i = 0; i < count_; ++i)
      place(frame, i, *parts_[i]);
    frame.is_packet = frame.is_packet && frame.may_be_packet();
    outgoing_.tensors = {};
    for (const SlotRef* tensor : parts().subspan(1)) {
      outgoing_.tensors.any_on_gpu |= tensor->view().is_on_gpu();
      outgoing_.tensors.any_foreign |= is_foreign(tensor);
    }
  }

  std::array<const SlotRef*, 1 + wire::max_tensors> parts_{};
  size_t count_;
  Outgoing outgoing_;
  std::vector<Loan> copies_;
};

}  // namespace cudaipc
