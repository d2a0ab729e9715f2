// SPDX-License-Identifier: LGPL-2.1-or-later
// Keeps a started provider's devices current, from a thread of its own.
#pragma once

#include <condition_variable>
#include <mutex>

#include "devices/finder.h"
#include "os/thread.h"

namespace cudaipc::gst {

class DeviceWatcher : public std::enable_shared_from_this<DeviceWatcher> {
 public:
  explicit DeviceWatcher(GstDeviceProvider* provider)
      : provider_(GST_DEVICE_PROVIDER_CAST(gst_object_ref(provider))) {}

  // The provider has the streams that are there already when this returns.
  void start() try {
    if (!finder_.has_directories())
      return;
    update();
    thread_ = spawn("cudaipc-devices", [self = shared_from_this()] { self->run(); });
  } catch (...) {
    announce({});
    throw;
  }

  // While the thread announces, it runs the application's handlers. Those may call this, or need
  // the lock that GStreamer holds to stop a provider.
  void stop() {
    std::unique_lock lock(mutex_);
    is_stopped_ = true;
    stopped_.notify_all();
    const bool may_wait = !is_announcing_;
    lock.unlock();
    if (thread_.joinable())
      may_wait ? thread_.join() : thread_.detach();
  }

 private:
  void update() {
    StreamFinder::Streams current = finder_.find();
    if (!set_announcing(true))
      return;
    announce(std::move(current));
    // GStreamer empties a stopped provider's list, and we may have added to it since.
    if (!set_announcing(false))
      announce({});
  }

  // A monitor filters each message by class and caps, so a stream that changes must go and come.
  void announce(StreamFinder::Streams current) noexcept {
    for (auto& [address, before] : announced_) {
      const auto now = current.find(address);
      if (now != current.end() && now->second.stream == before.stream)
        now->second.device = std::move(before.device);
      else
        gst_device_provider_device_remove(provider_.get(), before.device.get());
    }
    for (const auto& [address, now] : current) {
      if (const auto before = announced_.find(address);
          before == announced_.end() || before->second.device)
        gst_device_provider_device_add(provider_.get(), now.device.get());
    }
    announced_ = std::move(current);
  }

  // No file changes when a producer dies or changes its caps, so the producers are asked.
  void run() {
    std::unique_lock lock(mutex_);
    while (!stopped_.wait_for(lock, std::chrono::seconds(1), [this] { return is_stopped_; })) {
      lock.unlock();
      logging_failure([this] { update(); });
      lock.lock();
    }
  }

  // False once it is stopped.
  bool set_announcing(bool is_announcing) {
    const std::lock_guard lock(mutex_);
    is_announcing_ = is_announcing;
    return !is_stopped_;
  }

  const Ref<GstDeviceProvider> provider_;
  StreamFinder finder_;
  StreamFinder::Streams announced_;
  std::thread thread_;

  std::mutex mutex_;  // Guards what follows. Nothing is called under it.
  std::condition_variable stopped_;
  bool is_stopped_ = false;
  bool is_announcing_ = false;
};

}  // namespace cudaipc::gst
