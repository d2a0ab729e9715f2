// SPDX-License-Identifier: LGPL-2.1-or-later
// The cudaipc command.

#include <algorithm>
#include <array>
#include <charconv>
#include <iostream>

#include "commands.h"
#include "os/error.h"

const char* argp_program_version = "cudaipc " CUDAIPC_VERSION;

namespace cudaipc::command {
namespace {

constexpr int bad_usage = 2;
constexpr std::array commands{&doctor_command, &stat_command, &publish_command, &snapshot_command,
                              &clip_command};

error_t collect(int key, char* value, argp_state* state) {
  auto& arguments = *static_cast<Arguments*>(state->input);
  if (key == ARGP_KEY_ARG)
    arguments.operands.emplace_back(value);
  else if (key >= first_key && key < ARGP_KEY_END)
    arguments.options[key] = value;
  else
    return ARGP_ERR_UNKNOWN;
  return 0;
}

// For the help, the version and a bad option, argp ends the process.
Arguments parse(const Command& command, std::vector<std::string>& words) {
  // It would print a bad option as it is.
  for (auto word = words.begin(); word != words.end() && *word != "--"; ++word) {
    if (word->starts_with('-'))
      *word = *word == "-h" ? "--help" : printable(*word);
  }
  std::vector<char*> argv(words.size() + 1);
  std::ranges::transform(words, argv.begin(), [](std::string& word) { return word.data(); });
  const argp parser{command.options, collect, command.operands, command.summary};
  Arguments arguments{.table = command.options};
  // NOLINTNEXTLINE(concurrency-mt-unsafe): there is one thread so far.
  argp_parse(&parser, std::ssize(words), argv.data(), ARGP_IN_ORDER, nullptr, &arguments);
  return arguments;
}

int run(std::vector<std::string> words) {
  argp_err_exit_status = bad_usage;
  if (words.empty())
    throw Error(Errc::invalid, "no command");
  std::vector<argp_option> listing{{.doc = "Commands, each with a --help of its own:"}};
  for (const Command* command : commands) {
    if (words[0] == command->name) {
      words[0] = cat("cudaipc ", command->name);
      return command->run(parse(*command, words));
    }
    listing.push_back(
        {.name = command->name, .flags = OPTION_DOC | OPTION_NO_USAGE, .doc = command->summary});
  }
  listing.emplace_back();
  std::vector<std::string> first{"cudaipc", words[0]};
  parse({.operands = "COMMAND ...",
         .summary = "\vExits with 0 if all is well, 1 if not, and 2 for bad usage.",
         .options = listing.data()},
        first);
  throw Error(Errc::invalid, "unknown command ", quote(words[0]));
}

}  // namespace

std::optional<Duration> Arguments::seconds(int key, double least) const {
  if (!has(key) || !options.at(key))
    return std::nullopt;
  const std::string_view text = options.at(key);
  double number = 0;
  const auto [stop, failure] = std::from_chars(text.begin(), text.end(), number);
  if (failure != std::errc() || stop != text.end() || !(number >= least && number <= 1e9)) {
    throw Error(Errc::invalid, "--", table[key - first_key].name,
                " needs a positive number of seconds, not ", quote(text));
  }
  return std::chrono::duration_cast<Duration>(std::chrono::duration<double>(number));
}

}  // namespace cudaipc::command

int main(int argc, char** argv) try {
  return cudaipc::command::run({argv + 1, argv + argc});
} catch (const std::exception& error) {
  const bool is_usage = cudaipc::Error::from(error).code() == cudaipc::Errc::invalid;
  std::cerr << "cudaipc: " << error.what() << (is_usage ? "; see cudaipc --help\n" : "\n");
  return is_usage ? cudaipc::command::bad_usage : 1;
}
