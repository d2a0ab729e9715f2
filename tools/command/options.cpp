// SPDX-License-Identifier: LGPL-2.1-or-later
#include "options.h"

#include <algorithm>
#include <charconv>

#include "os/error.h"

namespace cudaipc::command {

std::vector<std::string> parse_options(Arguments arguments, const std::vector<Option>& options) {
  constexpr int operand = 1;
  constexpr int first_code = 256;  // Beyond every short option.
  std::vector<option> table;
  table.reserve(options.size() + 1);
  for (const Option& known : options)
    table.push_back(
        {known.name, known.argument, nullptr, first_code + static_cast<int>(table.size())});
  table.emplace_back();

  std::vector<std::string> words{"cudaipc"};
  words.insert(words.end(), arguments.begin(), arguments.end());
  std::vector<char*> argv(words.size() + 1);
  std::ranges::transform(words, argv.begin(), [](std::string& word) { return word.data(); });

  std::vector<std::string> operands;
  for (;;) {
    const auto at = static_cast<size_t>(optind);
    // "-" keeps the words in their order, and ":" leaves the messages to us.
    const int code =  // NOLINTNEXTLINE(concurrency-mt-unsafe): there is one thread so far.
        getopt_long(static_cast<int>(words.size()), argv.data(), "-:", table.data(), nullptr);
    if (code == -1)
      break;
    if (code == operand)
      operands.emplace_back(optarg);
    else if (code == ':')
      options.at(static_cast<size_t>(optopt - first_code)).take(nullptr);
    else if (code >= first_code)
      options.at(static_cast<size_t>(code - first_code)).take(optarg);
    else
      throw Error(Errc::invalid, "unknown option ", quote(words.at(at)));
  }
  operands.insert(operands.end(), words.begin() + optind, words.end());
  return operands;
}

Duration parse_seconds(const char* option, const char* value) {
  const std::string_view text = value ? value : "";
  double number = 0;
  const char* end = text.data() + text.size();
  const auto [stop, failure] = std::from_chars(text.data(), end, number);
  if (failure != std::errc() || stop != end || !(number >= 1e-6 && number <= 1e9))
    throw Error(Errc::invalid, option, " needs a positive number of seconds, not ", quote(text));
  return std::chrono::duration_cast<Duration>(std::chrono::duration<double>(number));
}

}  // namespace cudaipc::command
