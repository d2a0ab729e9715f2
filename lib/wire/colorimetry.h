// SPDX-License-Identifier: LGPL-2.1-or-later
// How a picture's samples stand for colours, from GStreamer's name for that.

#pragma once

#include <optional>
#include <string>

#include "wire/messages.h"

namespace cudaipc::wire {

enum class ColorModel { yuv, rgb, grey };

ColorModel color_model_of(std::string_view format);

// What GStreamer assumes where the caps say nothing.
const char* usual_colorimetry(const Stream& stream);
// That of the stream's caps, or else what GStreamer assumes. Empty unless it is raw video.
std::string colorimetry_of(const Stream& stream);

// Whether a chroma sample lies on the first of its columns and of its rows, and not between them.
struct ChromaSite {
  static ChromaSite of(const Stream& stream);

  bool is_on_column = false;
  bool is_on_row = false;
};

struct Colorimetry {
  // Nothing if it is neither a name such as "bt709" nor four numbers such as "1:4:0:0".
  static std::optional<Colorimetry> named(std::string_view name);

  // With what GStreamer assumes for whatever the stream does not say.
  static Colorimetry of(const Stream& stream);

  // GstVideoColorRange and GstVideoColorMatrix. 0 is unknown.
  unsigned range = 0;
  unsigned matrix = 0;
};

}  // namespace cudaipc::wire
