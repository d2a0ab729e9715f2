// SPDX-License-Identifier: LGPL-2.1-or-later
// cudaipc stat: asks producers for their status.

#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <iostream>
#include <thread>

#include "commands.h"
#include "stat_output.h"
#include "status/json.h"

namespace cudaipc::command {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view lock_suffix = ".lock";

enum Key { json = first_key, prometheus, watch, max_age, timeout };

constexpr std::array<argp_option, 6> options{{
    {"json", json, nullptr, 0, "One line of JSON instead of text."},
    {"prometheus", prometheus, nullptr, 0, "Metrics in Prometheus's text format."},
    {"watch", watch, "SECONDS", OPTION_ARG_OPTIONAL,
     "Repeat until interrupted, by default every second."},
    {"max-age", max_age, "SECONDS", 0, "Fail unless the last frame is at most this old."},
    {"timeout", timeout, "SECONDS", 0, "How long the producers have to answer, by default 2."},
}};

struct Request {
  std::vector<std::string> places;  // Addresses and directories.
  bool json = false;
  bool prometheus = false;
  std::optional<Duration> period;
  std::optional<Duration> max_age;
  Duration timeout;
};

bool is_lock_file(const std::string& path) {
  std::error_code unreadable;
  return path.ends_with(lock_suffix) && fs::is_regular_file(path, unreadable) &&
         fs::file_size(path, unreadable) == 0;
}

// `stat DIRECTORY/*` names them. If there is nothing else, they stand for their sockets.
void leave_out_lock_files(std::vector<std::string>& places) {
  if (!std::ranges::all_of(places, is_lock_file)) {
    std::erase_if(places, is_lock_file);
    return;
  }
  for (std::string& path : places)
    path.resize(path.size() - lock_suffix.size());
}

Request request_in(const Arguments& arguments) {
  Request request{.places = arguments.operands,
                  .json = arguments.has(json),
                  .prometheus = arguments.has(prometheus),
                  .max_age = arguments.seconds(max_age),
                  .timeout = arguments.seconds(timeout).value_or(default_status_timeout)};
  if (arguments.has(watch))
    request.period = arguments.seconds(watch).value_or(std::chrono::seconds(1));
  if (request.places.empty())
    throw Error(Errc::invalid, "stat needs an address or a directory");
  if (request.prometheus && (request.json || request.period)) {
    throw Error(Errc::invalid, "--prometheus prints one set of metrics, and does not go with ",
                request.json ? "--json" : "--watch");
  }
  leave_out_lock_files(request.places);
  return request;
}

std::vector<std::string> addresses_at(const std::string& place) {
  if (std::error_code unreadable; place.starts_with('@') || !fs::is_directory(place, unreadable))
    return {place};
  std::vector<std::string> sockets = sockets_in(place);
  if (sockets.empty())
    throw Error(Errc::address, "there is no socket in the directory ", quote(place));
  return sockets;
}

void check_age(Reading& reading, Duration limit) {
  if (!reading.status)
    return;
  const uint64_t age = reading.status->last_frame_age_ns;
  if (age == wire::none)
    reading.problem = "no frame yet";
  else if (age > static_cast<uint64_t>(limit.count()))
    reading.problem = cat("the last frame is older than ", seconds(limit), " s");
}

std::vector<Reading> read(const Request& request) {
  std::vector<std::string> addresses;
  std::vector<Reading> barren;
  for (const std::string& place : request.places) {
    try {
      std::ranges::move(addresses_at(place), std::back_inserter(addresses));
    } catch (const Error& error) {
      barren.push_back({.address = place, .problem = error.what()});
    }
  }
  std::vector<Reading> readings = survey(addresses, request.timeout);
  std::ranges::move(barren, std::back_inserter(readings));
  for (Reading& reading : readings) {
    if (request.max_age)
      check_age(reading, *request.max_age);
  }
  return readings;
}

int run_stat(const Arguments& arguments) {
  const Request request = request_in(arguments);
  const auto format = request.json ? as_json : request.prometheus ? as_metrics : as_text;
  const bool redraws = request.period && !request.json && isatty(STDOUT_FILENO);
  // Metrics report an absent producer themselves, and a script must not throw them away for it.
  const bool may_fail = !request.prometheus || request.max_age;
  for (;;) {
    const Time start = Clock::now();
    const std::vector<Reading> readings = read(request);
    std::cout << (redraws ? "\033[H\033[2J" : "") << format(readings) << std::flush;
    if (!std::cout)
      throw Error(Errc::system, "cannot write the output");
    if (!request.period)
      return may_fail && !std::ranges::all_of(readings, &std::string::empty, &Reading::problem) ? 1
                                                                                                : 0;
    std::this_thread::sleep_until(start + *request.period);
  }
}

}  // namespace

const Command stat_command{"stat", "ADDRESS|DIRECTORY...",
                           "Shows each producer and its consumers, without taking frames.",
                           options.data(), run_stat};

}  // namespace cudaipc::command
