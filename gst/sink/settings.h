// SPDX-License-Identifier: LGPL-2.1-or-later
// The sink's properties.
#pragma once

#include <string>

#include "sink/buffer_exporter.h"

namespace cudaipc::gst {

struct SinkSettings {
  std::string address;
  int device_id = -1;
  BackendChoice backend = BackendChoice::automatic;
  PoolType pool_type = PoolType::automatic;
  FenceScope fence = FenceScope::context;
  guint min_clients = 0;
  guint max_clients = 64;
  bool allow_lossless = true;
  bool keep_last = false;
  double stall_timeout = 5;
  guint perms = 0660;
  std::string allowed_uids;
  int ipc_mode = 0;
};

}  // namespace cudaipc::gst
