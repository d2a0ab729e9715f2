// SPDX-License-Identifier: LGPL-2.1-or-later
// The commands that run a pipeline, in a build without GStreamer.

#include "commands.h"
#include "os/error.h"

namespace cudaipc::command {
namespace {

constexpr const char* lack = "Needs GStreamer, which this build lacks.";

int refuse(const Arguments& /*arguments*/) {
  throw Error(Errc::system, "this needs GStreamer, and this command was built without it; ",
              "use the cudaipc command that is installed with the plugin");
}

}  // namespace

const Command clip_command{"clip", "ADDRESS FILE", lack, nullptr, refuse};
const Command publish_command{"publish", "DIRECTORY [NAME=URI...]", lack, nullptr, refuse};
const Command snapshot_command{"snapshot", "ADDRESS FILE", lack, nullptr, refuse};

}  // namespace cudaipc::command
