// SPDX-License-Identifier: LGPL-2.1-or-later
// A subcommand's options, by way of getopt_long().
#pragma once

#include <getopt.h>

#include <functional>
#include <string>
#include <vector>

#include "commands.h"
#include "os/clock.h"

namespace cudaipc::command {

struct Option {
  const char* name;
  int argument;                           // As in struct option.
  std::function<void(const char*)> take;  // Gets null if no value was given.
};

// Returns the words that are no options.
std::vector<std::string> parse_options(Arguments arguments, const std::vector<Option>& options);

Duration parse_seconds(const char* option, const char* value);

}  // namespace cudaipc::command
