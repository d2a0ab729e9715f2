// SPDX-License-Identifier: LGPL-2.1-or-later
// cudaipc snapshot, in a build without GStreamer.

#include "commands.h"
#include "os/error.h"

namespace cudaipc::command {

int snapshot(Arguments /*arguments*/) {
  throw Error(Errc::system, "a snapshot needs GStreamer, and this command was built without it; ",
              "use the cudaipc command that is installed with the plugin");
}

}  // namespace cudaipc::command
