// SPDX-License-Identifier: LGPL-2.1-or-later
// Finds the live streams in the directories of CUDAIPC_PATH.
#pragma once

#include <map>

#include "common/report.h"
#include "devices/device.h"
#include "status/survey.h"

namespace cudaipc::gst {

// A provider has no way to report an error, and one bad stream must not hide the others.
template <class Step>
void logging_failure(const Step& step) noexcept try {
  step();
} catch (const std::exception& error) {
  GST_WARNING("%s", error.what());
}

// Not thread-safe.
class StreamFinder {
 public:
  struct Found {
    wire::Stream stream;
    Ref<GstDevice> device;
  };
  using Streams = std::map<std::string, Found>;  // By address.

  StreamFinder() {
    const char* path = g_getenv("CUDAIPC_PATH");
    std::istringstream listed(path ? path : "");
    for (std::string directory; std::getline(listed, directory, ':');) {
      if (!directory.empty())
        directories_.push_back(take_string(g_canonicalize_filename(directory.c_str(), nullptr)));
    }
  }

  bool has_directories() const { return !directories_.empty(); }
  Streams find() {
    std::vector<std::string> addresses;
    for (const std::string& directory : directories_)
      logging_failure(
          [&] { std::ranges::move(sockets_in(directory), std::back_inserter(addresses)); });
    std::erase_if(refused_, [&](const auto& refusal) {
      return Clock::now() > refusal.second + pause_after_refusal ||
             std::ranges::count(addresses, refusal.first) == 0;
    });
    std::erase_if(addresses,
                  [&](const std::string& address) { return refused_.contains(address); });

    Streams streams;
    for (const Reading& reading : survey(addresses, default_status_timeout)) {
      if (reading.was_refused)
        refused_[reading.address] = Clock::now();
      logging_failure([&] {
        if (!reading.status)
          throw Error(Errc::address, reading.problem);
        const wire::Stream& stream = reading.status->stream;
        streams.emplace(reading.address, Found{stream, make_device(reading.address, stream)});
      });
    }
    return streams;
  }

 private:
  // A producer posts a warning for each refusal.
  static constexpr Duration pause_after_refusal = std::chrono::minutes(10);

  std::vector<std::string> directories_;
  std::map<std::string, Time> refused_;  // By address.
};

}  // namespace cudaipc::gst
