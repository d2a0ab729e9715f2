// SPDX-License-Identifier: LGPL-2.1-or-later
// Keeps a started provider's devices current, from a thread of its own.
#pragma once

#include <gst/gst.h>

#include <memory>
#include <thread>

namespace cudaipc::gst {

class DeviceWatcher {
 public:
  // The provider has the streams that are there already when this returns.
  explicit DeviceWatcher(GstDeviceProvider* provider);
  DeviceWatcher(const DeviceWatcher&) = delete;
  // It may run in a handler of the provider's bus, and so on the watcher's own thread.
  ~DeviceWatcher();

 private:
  class State;

  const std::shared_ptr<State> state_;
  std::thread thread_;
};

}  // namespace cudaipc::gst
