// SPDX-License-Identifier: LGPL-2.1-or-later
// The source's properties, besides those that every consumer has.
#pragma once

#include "source/buffer_importer.h"
#include "source/shared_shift.h"
#include "stream/options.h"

namespace cudaipc::gst {

struct SourceSettings : ConsumerSettings {
  FenceScope fence = FenceScope::context;
  TimestampMode timestamp_mode = TimestampMode::live;
  guint64 processing_deadline = 20 * GST_MSECOND;  // No option, since it may change at any time.

  static constexpr auto timestamp_modes =
      std::to_array<Option::Choice>({{"live", "A live source, on this pipeline's clock"},
                                     {"original", "Not live, with the producer's PTS and DTS"}});

  static void options(auto& self, const auto& visit) {
    ConsumerSettings::options(self, visit);
    visit(self.fence, fence_option);
    visit(self.timestamp_mode, Option{.name = "timestamp-mode",
                                      .nick = "Timestamp mode",
                                      .meaning = "Which times the buffers get",
                                      .choices = timestamp_modes,
                                      .type_name = "GstCUDAIpcTimestampMode"});
  }
};

}  // namespace cudaipc::gst
