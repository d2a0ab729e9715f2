// SPDX-License-Identifier: LGPL-2.1-or-later
// cudaipc snapshot, in a build without GStreamer.

#include "commands.h"
#include "os/error.h"

namespace cudaipc::command {
namespace {

int run_snapshot(const Arguments& /*arguments*/) {
  throw Error(Errc::system, "a snapshot needs GStreamer, and this command was built without it; ",
              "use the cudaipc command that is installed with the plugin");
}

}  // namespace

const Command snapshot_command{"snapshot", "ADDRESS FILE",
                               "Needs GStreamer, which this build lacks.", nullptr, run_snapshot};

}  // namespace cudaipc::command
