// SPDX-License-Identifier: LGPL-2.1-or-later
// What all the borrowed frames of one format have in common, worked out once.
#pragma once

#include "api/formats.h"
#include "api/frame.h"
#include "wire/codec.h"

namespace cudaipc::api {

class FramePlan {
 public:
  FramePlan(const cudaipc_format& format, const Device& device) {
    const bool is_video = format.name != nullptr;
    if (is_video ? format.caps || format.size > 0 : !format.caps || !*format.caps)
      throw Error(Errc::invalid,
                  "a format needs either a name and a picture size, or caps and a size");
    wire::Stream stream{.location = device.location(),
                        .format = is_video ? format.name : "",
                        .width = format.width,
                        .height = format.height,
                        .rate_numerator = format.rate_numerator,
                        .rate_denominator = format.rate_denominator,
                        .caps = is_video ? "" : format.caps};
    if (format.colorimetry) {
      stream.colorimetry = format.colorimetry;
      if (!is_video || !wire::Colorimetry::named(stream.colorimetry)) {
        throw Error(Errc::invalid, "the colorimetry is ", quote(stream.colorimetry),
                    "; raw video may ",
                    "have one of GStreamer's, such as bt709, bt601, bt2020, sRGB or 1:4:0:0");
      }
      stream.caps = caps_for(stream);
    }
    wire::check(stream);
    kind_ = std::make_shared<FrameKind>(std::move(stream));
    if (is_video) {
      layout_ = {.width = format.width, .height = format.height};
      picture_size_ = lay_out(format.name, layout_, device);
    }
  }

  bool is_for(const cudaipc_format& format, const Device& device) const {
    const wire::Stream& stream = kind_->stream;
    const bool is_same_kind =
        stream.is_raw_video()
            ? format.name && stream.format == format.name && !format.caps && format.size == 0
            : format.caps && stream.caps == format.caps && !format.name;
    const bool is_same_color = format.colorimetry
                                   ? *format.colorimetry && stream.colorimetry == format.colorimetry
                                   : stream.colorimetry.empty();
    return is_same_kind && is_same_color && stream.location == device.location() &&
           stream.width == format.width && stream.height == format.height &&
           stream.rate_numerator == format.rate_numerator &&
           stream.rate_denominator == format.rate_denominator;
  }

  std::unique_ptr<cudaipc_frame> make_frame(const cudaipc_format& format,
                                            const AppDevice& where) const {
    auto frame = std::make_unique<cudaipc_frame>(where, kind_);
    frame->description.layout = layout_;
    frame->description.size = kind_->stream.is_raw_video() ? picture_size_ : format.size;
    return frame;
  }

 private:
  SharedKind kind_;
  wire::Layout layout_;
  uint64_t picture_size_ = 0;
};

}  // namespace cudaipc::api
