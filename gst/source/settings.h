// SPDX-License-Identifier: LGPL-2.1-or-later
// The source's properties.
#pragma once

#include <string>

#include "common/properties.h"
#include "source/buffer_importer.h"
#include "source/shared_shift.h"

namespace cudaipc::gst {

struct SourceSettings {
  std::string address;
  int device_id = -1;
  BackendChoice backend = BackendChoice::automatic;
  IoMode io_mode = IoMode::automatic;
  FenceScope fence = FenceScope::context;
  bool lossless = false;
  guint buffer_size = 3;
  guint window = 0;
  double max_rate = 0;
  std::string client_name;  // Empty for the program's and the element's.
  guint connection_timeout = 5;
  bool forward_eos = true;
  TimestampMode timestamp_mode = TimestampMode::live;
  guint64 processing_deadline = 20 * GST_MSECOND;
  guint64 busy_poll = 0;
  guint64 wake_ahead = 0;
};

}  // namespace cudaipc::gst
