// SPDX-License-Identifier: LGPL-2.1-or-later
// Gets one buffer's tensors into slots: those that came with a forwarded frame stay where they are,
// and the others are copied.

#pragma once

#include "metas/tensors.h"
#include "sink/buffer_exporter.h"

namespace cudaipc::gst {

class TensorExporter {
 public:
  // Describes the tensors in `frame`. `origin` is the frame that the pixels are forwarded from, or
  // null.
  TensorExporter(BufferTensors tensors, wire::Frame& frame, const Frame* origin);

  // False if a slot is lacking; see Arena::acquire(). It may then be called again.
  bool place(Producer& producer, BufferExporter& exporter, const Arena::GiveUp& give_up);

  std::span<const SlotRef* const> slots() const { return slots_; }
  // The frame that any part is forwarded from. One with no pixels takes it from its tensors.
  const Frame* origin() const { return origin_; }
  bool has_copied() const { return has_copied_; }

 private:
  BufferTensors tensors_;
  const Frame* origin_;
  const bool may_choose_origin_;
  bool has_copied_ = false;
  std::vector<std::variant<ForeignRef, Loan>> placed_;
  std::vector<const SlotRef*> slots_;
};

}  // namespace cudaipc::gst
