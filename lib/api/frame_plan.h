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
    stream_ =
        std::make_shared<wire::Stream>(wire::Stream{.location = device.location(),
                                                    .format = is_video ? format.name : "",
                                                    .width = format.width,
                                                    .height = format.height,
                                                    .rate_numerator = format.rate_numerator,
                                                    .rate_denominator = format.rate_denominator,
                                                    .caps = is_video ? "" : format.caps});
    wire::check(*stream_);
    format_ = wire::format_named(stream_->format);
    if (is_video) {
      layout_ = {.width = format.width, .height = format.height};
      picture_size_ = lay_out(format.name, layout_, device);
    }
  }

  bool is_for(const cudaipc_format& format, const Device& device) const {
    const wire::Stream& stream = *stream_;
    const bool is_same_kind =
        stream.is_raw_video()
            ? format.name && stream.format == format.name && !format.caps && format.size == 0
            : format.caps && stream.caps == format.caps && !format.name;
    return is_same_kind && stream.location == device.location() && stream.width == format.width &&
           stream.height == format.height && stream.rate_numerator == format.rate_numerator &&
           stream.rate_denominator == format.rate_denominator;
  }

  std::unique_ptr<cudaipc_frame> make_frame(const cudaipc_format& format,
                                            const AppDevice& where) const {
    auto frame = std::make_unique<cudaipc_frame>(where, stream_, format_);
    frame->description.layout = layout_;
    frame->description.size = stream_->is_raw_video() ? picture_size_ : format.size;
    return frame;
  }

 private:
  std::shared_ptr<const wire::Stream> stream_;
  wire::Format format_;
  wire::Layout layout_;
  uint64_t picture_size_ = 0;
};

}  // namespace cudaipc::api
