// SPDX-License-Identifier: LGPL-2.1-or-later
#include "producer/outgoing.h"

namespace cudaipc {

wire::Frame LastFrame::as_of_now() const {
  wire::Frame moved = frame;
  if (moved.clock_time != wire::no_clock_time)
    moved.clock_time += monotonic_ns() - published_at;
  return moved;
}

[[gnu::hot]] wire::ByteView EncodedFrame::of(const wire::Frame& frame) {
  if (bytes_.empty())
    wire::Writer{bytes_}(frame);
  return bytes_;
}

}  // namespace cudaipc
