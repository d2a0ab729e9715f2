// SPDX-License-Identifier: LGPL-2.1-or-later
// A stream, with what follows from it and is too slow to work out for each frame.

#pragma once

#include <memory>

#include "wire/colorimetry.h"
#include "wire/formats.h"

namespace cudaipc {

struct FrameKind {
  explicit FrameKind(wire::Stream of_stream, std::string from = {})
      : stream(std::move(of_stream)),
        format(wire::format_named(stream.format)),
        colorimetry(wire::colorimetry_of(stream)),
        colors(wire::Colorimetry::of(stream)),
        chroma_site(wire::ChromaSite::of(stream)),
        address(std::move(from)) {}
  FrameKind(const FrameKind&) = delete;

  // Of a frame that is a tensor and nothing else.
  static const std::shared_ptr<const FrameKind>& of_tensors();

  // Its stream, with all of `model`'s caps that still hold.
  wire::Stream stream_like(const FrameKind& model) const;
  // Both are raw video, or have caps of one name.
  bool has_media_type_of(const FrameKind& other) const;

  const wire::Stream stream;
  const wire::Format format;
  const std::string colorimetry;
  const wire::Colorimetry colors;
  const wire::ChromaSite chroma_site;
  const std::string address;  // Where it was received, if it was.
};

using SharedKind = std::shared_ptr<const FrameKind>;

// The caps that a raw video stream's other fields stand for.
std::string caps_for(const wire::Stream& stream);

// What a consumer with this max-rate has of the stream.
wire::Stream at_max_rate(wire::Stream stream, double max_rate);

}  // namespace cudaipc
