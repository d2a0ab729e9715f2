// SPDX-License-Identifier: LGPL-2.1-or-later
// What all the borrowed frames of one format have in common, worked out once.
#pragma once

#include "api/frame.h"
#include "stream/caps_check.h"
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
    if (!is_video)
      check_caps(stream.caps);
    kind_ = std::make_shared<FrameKind>(std::move(stream));
    if (is_video)
      lay_out(device);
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
  // So that cudaipcsrc can pass the picture on without a copy.
  void lay_out(const Device& device) {
    const wire::Format& format = kind_->format;
    if (!format.has_planes()) {
      std::string names;
      for (const wire::Format& known : wire::formats)
        names += known.has_planes() ? cat(names.empty() ? "" : ", ", known.name) : "";
      throw Error(Errc::invalid, "unknown format ", quote(format.name), "; use one of ", names);
    }
    const auto [width, height] = std::pair(kind_->stream.width, kind_->stream.height);
    if (width == 0 || height == 0 || width > INT32_MAX / 8)
      throw Error(Errc::invalid, "a picture size out of range: ", width, 'x', height);
    layout_ = {.width = width, .height = height};
    for (const wire::PlaneFormat& part : format.planes) {
      if (part.channels > 0) {
        layout_.plane.at(layout_.plane_count++) = {
            .row_bytes =
                static_cast<uint32_t>(part.width(width) * part.channels * format.sample_bytes),
            .rows = static_cast<uint32_t>(part.height(height))};
      }
    }
    // In system memory GStreamer pads each plane by itself; on the GPU all have one pitch.
    picture_size_ = device.location().backend == Backend::cuda
                        ? layout_.pitch(device.row_alignment())
                        : layout_.pack(device.row_alignment());
  }

  SharedKind kind_;
  wire::Layout layout_;
  uint64_t picture_size_ = 0;
};

}  // namespace cudaipc::api
