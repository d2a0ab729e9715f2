// SPDX-License-Identifier: LGPL-2.1-or-later
// cudaipc stat: asks producers for their status.

#include <algorithm>
#include <charconv>
#include <iostream>

#include "commands.h"
#include "consumer/consumer.h"
#include "stat_output.h"

namespace cudaipc::command {
namespace {

struct Request {
  std::vector<std::string> addresses;
  bool json = false;
  std::optional<Duration> period;
  std::optional<Duration> max_age;
  Duration timeout = std::chrono::seconds(2);
};

Duration parse_seconds(std::string_view option, std::string_view text) {
  double value = 0;
  const char* end = text.data() + text.size();
  const auto [stop, failure] = std::from_chars(text.data(), end, value);
  if (failure != std::errc() || stop != end || !(value >= 1e-6 && value <= 1e9))
    throw Error(Errc::invalid, option, " needs a positive number of seconds, not ", quote(text));
  return std::chrono::duration_cast<Duration>(std::chrono::duration<double>(value));
}

Request parse(Arguments arguments) {
  Request request;
  bool options_ended = false;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const std::string_view word = arguments[i];
    const std::string_view name = word.substr(0, word.find('='));
    const auto value = [&] {
      if (name != word)
        return parse_seconds(name, word.substr(name.size() + 1));
      return parse_seconds(name, ++i < arguments.size() ? arguments[i] : "");
    };
    if (options_ended || !word.starts_with('-'))
      request.addresses.emplace_back(word);
    else if (word == "--")
      options_ended = true;
    else if (word == "--json")
      request.json = true;
    else if (name == "--watch")
      request.period = name == word ? std::chrono::seconds(1) : value();
    else if (name == "--max-age")
      request.max_age = value();
    else if (name == "--timeout")
      request.timeout = value();
    else
      throw Error(Errc::invalid, "unknown option ", quote(word));
  }
  if (request.addresses.empty())
    throw Error(Errc::invalid, "stat needs an address");
  return request;
}

Reading read(const std::string& address, const Request& request) try {
  Reading reading{address, fetch_status(address, request.timeout)};
  const uint64_t age = reading.status->last_frame_age_ns;
  if (request.max_age && age == wire::none)
    reading.problem = "no frame yet";
  else if (request.max_age && age > static_cast<uint64_t>(request.max_age->count()))
    reading.problem = cat("the last frame is older than ", seconds(*request.max_age), " s");
  return reading;
} catch (const Error& error) {
  return {.address = address, .problem = blamed_on("producer", error).what()};
}

}  // namespace

int stat(Arguments arguments) {
  const Request request = parse(arguments);
  const bool redraws = request.period && !request.json && isatty(STDOUT_FILENO);
  for (;;) {
    const Time start = Clock::now();
    std::vector<Reading> readings;
    for (const std::string& address : request.addresses)
      readings.push_back(read(address, request));

    std::cout << (redraws ? "\033[H\033[2J" : "")
              << (request.json ? as_json(readings) : as_text(readings)) << std::flush;
    if (!std::cout)
      throw Error(Errc::system, "cannot write the output");
    if (!request.period)
      return std::ranges::all_of(readings, &std::string::empty, &Reading::problem) ? 0 : 1;
    std::this_thread::sleep_until(start + *request.period);
  }
}

}  // namespace cudaipc::command
