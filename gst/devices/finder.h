// SPDX-License-Identifier: LGPL-2.1-or-later
// Finds the live streams in the directories of CUDAIPC_PATH.
#pragma once

#include <map>

#include "common/report.h"
#include "devices/device.h"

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

  StreamFinder();

  bool has_directories() const { return !directories_.empty(); }
  Streams find();

 private:
  std::vector<std::string> directories_;
  std::map<std::string, Time> refused_;  // By address.
};

}  // namespace cudaipc::gst
