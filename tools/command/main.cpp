// SPDX-License-Identifier: LGPL-2.1-or-later
// The cudaipc command.

#include <algorithm>
#include <iostream>
#include <vector>

#include "commands.h"
#include "cudaipc.h"
#include "os/error.h"

namespace {

using namespace cudaipc;

constexpr int bad_usage = 2;

constexpr const char* usage = R"(usage: cudaipc doctor
       cudaipc stat [OPTION...] ADDRESS|DIRECTORY...
       cudaipc snapshot [--timeout SECONDS] ADDRESS FILE
       cudaipc --help | --version

doctor    Checks the driver, sharing between two processes, and the GStreamer elements.
stat      Shows each producer and its consumers, without taking frames.
            --json             one line of JSON instead of text
            --prometheus       metrics in Prometheus's text format
            --watch[=SECONDS]  repeat until interrupted, by default every second
            --max-age SECONDS  fail unless the last frame is at most this old
            --timeout SECONDS  how long the producers have to answer, by default 2
snapshot  Saves a picture of the stream as FILE, which ends in .png or .jpg.
            --timeout SECONDS  how long to wait for one, by default 10

Exits with 0 if all is well, 1 if not, and 2 for bad usage.
)";

int run(command::Arguments arguments) {
  const auto options =
      arguments.first(static_cast<size_t>(std::ranges::find(arguments, "--") - arguments.begin()));
  if (std::ranges::any_of(options, [](auto word) { return word == "--help" || word == "-h"; })) {
    std::cout << usage;
    return 0;
  }
  if (arguments.empty())
    throw Error(Errc::invalid, "no command");
  if (arguments[0] == "--version") {
    std::cout << "cudaipc " << cudaipc_version() << '\n';
    return 0;
  }
  if (arguments[0] == "doctor")
    return command::doctor(arguments.subspan(1));
  if (arguments[0] == "snapshot")
    return command::snapshot(arguments.subspan(1));
  if (arguments[0] == "stat")
    return command::stat(arguments.subspan(1));
  throw Error(Errc::invalid, "unknown command ", quote(arguments[0]));
}

}  // namespace

int main(int argc, char** argv) try {
  return run(std::vector<std::string_view>(argv + 1, argv + argc));
} catch (const std::exception& error) {
  const auto* ours = dynamic_cast<const Error*>(&error);
  const bool is_usage = ours && ours->code() == Errc::invalid;
  std::cerr << "cudaipc: " << error.what() << (is_usage ? "; see cudaipc --help\n" : "\n");
  return is_usage ? bad_usage : 1;
}
