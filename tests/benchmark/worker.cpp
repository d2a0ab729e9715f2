// SPDX-License-Identifier: LGPL-2.1-or-later
// A process of the benchmark. It answers each line of its input with a line of JSON. A line is a
// verb and key=value settings, separated by tabs:
//
//   open ...            adds a lane; see lane.h
//   send fps= ms=       every lane sends on a thread of its own; fps=0 is unpaced
//   play, close         starts the first lane; removes all lanes
//   marks on=           see marks.h
//   report times=       what happened since the last report

#include <filesystem>
#include <iostream>
#include <sstream>
#include <thread>

#include "benchmark/lane.h"
#include "benchmark/marks.h"
#include "benchmark/metas.h"
#include "os/clock.h"

using namespace cudaipc;
using namespace cudaipc::test;

namespace {

using Lanes = std::vector<std::unique_ptr<Lane>>;

void send(Lanes& lanes, int fps, Duration length) {
  const Time start = Clock::now();
  std::vector<std::jthread> threads;
  for (const auto& lane : lanes) {
    threads.emplace_back([=, &lane] {
      for (Time next = start; next - start < length;) {
        next = fps > 0 ? next + Duration(1s) / fps : Clock::now();
        if (fps > 0)
          std::this_thread::sleep_until(next);
        lane->prepare();
        lane->send();
      }
    });
  }
}

std::string list(const std::vector<int64_t>& values) {
  std::string text;
  for (const int64_t value : values)
    text += (text.empty() ? "" : ",") + std::to_string(value);
  return '[' + text + ']';
}

std::string report(Lanes& lanes, bool with_times) {
  static int64_t cpu_before = 0;
  int64_t cpu = cpu_time(CLOCK_PROCESS_CPUTIME_ID) - cpu_before;
  Lane::Log all;
  for (const auto& lane : lanes) {
    const Lane::Log log = lane->take_log();
    all.times.insert(all.times.end(), log.times.begin(), log.times.end());
    all.delays.insert(all.delays.end(), log.delays.begin(), log.delays.end());
    all.wrong += log.wrong;
    cpu -= log.writing_cpu;
  }
  const size_t count = all.times.size();
  if (!with_times && count > 2) {
    all.times = {all.times.front(), all.times.back()};
    all.delays.clear();
  }
  std::string stats = lanes.empty() ? "" : lanes.front()->stats();
  std::erase_if(stats, [](char c) { return c == '"' || c == '\\'; });
  std::string text =
      cat(R"({"cpu":)", cpu, R"(,"count":)", count, R"(,"wrong":)", all.wrong, R"(,"times":)",
          list(all.times), R"(,"delays":)", list(all.delays), R"(,"stats":")", stats, R"(","fds":)",
          std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {}), '}');
  cpu_before = cpu_time(CLOCK_PROCESS_CPUTIME_ID);
  return text;
}

std::string obey(Lanes& lanes, const std::string& line) {
  std::istringstream fields(line);
  std::string verb;
  std::getline(fields, verb, '\t');
  Settings settings;
  for (std::string key; std::getline(fields, key, '=');)
    std::getline(fields, settings[key], '\t');

  const int64_t began = monotonic_ns();
  if (verb == "open") {
    lanes.push_back(settings.contains("floor")   ? floor_lane(settings)
                    : settings.contains("alone") ? one_process_lane()
                    : settings.contains("api")   ? api_lane(settings)
                                                 : element_lane(settings));
    return cat(R"({"plugin":")", lanes.back()->plugin(), R"(","began":)", began, '}');
  }
  if (verb == "marks")
    return take_marks(number_in(settings, "on") != 0);
  if (verb == "report")
    return report(lanes, number_in(settings, "times") != 0);
  if (verb == "send")
    send(lanes, number_in(settings, "fps"), std::chrono::milliseconds(number_in(settings, "ms")));
  else if (verb == "play")
    lanes.front()->play();
  else
    lanes.clear();
  return "{}";
}

}  // namespace

int main(int argc, char** argv) try {
  gst_init(nullptr, nullptr);
  // The plugin that loads last has the names cudaipcsink and cudaipcsrc.
  if (argc > 1 && !adopt(gst_plugin_load_by_name(argv[1])))
    throw std::runtime_error(cat("no plugin ", argv[1]));
  register_metas();
  const Machine machine(on_gpu());
  Lanes lanes;
  std::cout << "{}" << std::endl;
  for (std::string line; std::getline(std::cin, line);)
    std::cout << obey(lanes, line) << std::endl;
  return 0;
} catch (const std::exception& error) {
  std::cerr << "worker: " << error.what() << '\n';
  return 1;
}
