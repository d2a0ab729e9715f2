// SPDX-License-Identifier: LGPL-2.1-or-later
// Reading a buffer that is not one of our slots, wherever its memories are.
#pragma once

#include <gst/gst.h>

#include <deque>
#include <vector>

#include "buffers/contexts.h"
#include "buffers/fencing.h"

namespace cudaipc::gst {

// Devices for the CUDA contexts that input comes from, kept because each has a stream.
class ForeignDevices {
 public:
  Device& in(GstObject* context, const ElementDevice& ours);

 private:
  ElementDevice last_;
};

// Keeps what it maps mapped until it is destroyed.
class Input {
 public:
  Input(GstBuffer* buffer, const ElementDevice& target, ForeignDevices& devices, Fencing& fencing)
      : buffer_(buffer), target_(target), devices_(devices), fencing_(fencing) {}
  Input(const Input&) = delete;
  ~Input();

  // The copies that put the buffer's first `total` bytes at `to`, or its planes into `to_layout`.
  std::vector<Copy> copies(Pointer to, gsize total);
  std::vector<Copy> copies(Pointer to, const wire::Layout& to_layout, const wire::Layout& layout);

 private:
  Rows map(gsize offset, gsize size);

  GstBuffer* buffer_;
  const ElementDevice& target_;
  ForeignDevices& devices_;
  Fencing& fencing_;
  std::deque<GstMapInfo> maps_;
};

}  // namespace cudaipc::gst
