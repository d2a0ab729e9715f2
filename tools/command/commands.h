// SPDX-License-Identifier: LGPL-2.1-or-later
// The subcommands. argp reads their options, and makes the help from the same tables.
#pragma once

#include <argp.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "os/clock.h"

namespace cudaipc::command {

// A table numbers its options from here, in order. argp gives such keys no short form.
inline constexpr int first_key = 256;

struct Arguments {
  bool has(int key) const { return options.contains(key); }
  // Throws unless the option's value, if it has one, is a number from `least` on.
  std::optional<Duration> seconds(int key, double least = 1e-6) const;

  const argp_option* table = nullptr;
  std::map<int, const char*> options;  // Null for one without a value.
  std::vector<std::string> operands;
};

struct Command {
  const char* name;
  const char* operands;
  const char* summary;
  const argp_option* options;
  // Returns the exit status, and throws Errc::invalid for bad usage.
  int (*run)(const Arguments& arguments);
};

extern const Command clip_command;
extern const Command doctor_command;
extern const Command publish_command;
extern const Command snapshot_command;
extern const Command stat_command;

}  // namespace cudaipc::command
