// SPDX-License-Identifier: LGPL-2.1-or-later
// The sink's properties, besides those that every producer has.
#pragma once

#include "buffers/fencing.h"
#include "stream/options.h"

namespace cudaipc::gst {

struct SinkSettings : ProducerSettings {
  enum class IpcMode { legacy, mmap };

  FenceScope fence = FenceScope::context;
  IpcMode ipc_mode = IpcMode::legacy;

  static constexpr auto ipc_modes =
      std::to_array<Option::Choice>({{"legacy", "No effect"}, {"mmap", "No effect"}});

  static void options(auto& self, const auto& visit) {
    ProducerSettings::options(self, visit);
    visit(self.fence, fence_option);
    visit(self.ipc_mode, Option{.name = "ipc-mode",
                                .nick = "IPC mode",
                                .meaning = "Accepted for nvcodec's pipelines; no effect",
                                .choices = ipc_modes,
                                .type_name = "GstCUDAIpcMode"});
  }
};

}  // namespace cudaipc::gst
