// SPDX-License-Identifier: LGPL-2.1-or-later
// What every form of a status says in the same words.
#pragma once

#include <iomanip>

#include "os/text.h"
#include "wire/messages.h"

namespace cudaipc::facts {

inline bool is_described(const wire::Stream& stream) {
  return stream.is_raw_video() || !stream.caps.empty();
}

// A producer without GStreamer sends no caps for raw video.
inline std::string caps_of(const wire::Stream& stream) {
  if (!stream.caps.empty() || !stream.is_raw_video())
    return stream.caps;
  return cat("video/x-raw, format=", stream.format, ", width=", stream.width,
             ", height=", stream.height, ", framerate=", stream.rate_numerator, '/',
             stream.rate_denominator);
}

inline bool has_pool_type(const wire::Status& status) {
  return status.pool_type != PoolType::automatic;
}

inline std::string fixed(double number, int digits) {
  return cat(std::fixed, std::setprecision(digits), number);
}

inline std::string in_seconds(uint64_t nanoseconds, int digits = 9) {
  return fixed(static_cast<double>(nanoseconds) / 1e9, digits);
}

}  // namespace cudaipc::facts
