// SPDX-License-Identifier: LGPL-2.1-or-later
#include "producer/outgoing.h"

#include "wire/meta_records.h"

namespace cudaipc {

wire::Frame LastFrame::as_of_now() const {
  wire::Frame moved = frame;
  if (moved.clock_time != wire::no_clock_time)
    moved.clock_time += monotonic_ns() - published_at;
  return moved;
}

[[gnu::hot]] wire::ByteView FrameEncodings::of(const wire::Frame& frame, wire::Version version,
                                               bool with_tensors) {
  wire::Bytes& encoded = encoded_.at(version == 1 ? 0 : with_tensors ? 2 : 1);
  if (!encoded.empty())
    return encoded;
  const bool hides_regions = version == 1 && frame.bare_regions > 0 && !frame.metas.empty();
  if (!hides_regions && (with_tensors || frame.tensors.empty())) {
    wire::encode(frame, version, encoded);
    return encoded;
  }
  wire::Frame plainer = frame;
  plainer.tensors.clear();
  // A source of version 1 ignores the regions of a frame that has metas.
  if (hides_regions)
    wire::add_region_records(std::span(frame.regions).last(frame.bare_regions), plainer.metas);
  wire::encode(plainer, version, encoded);
  return encoded;
}

}  // namespace cudaipc
