// SPDX-License-Identifier: LGPL-2.1-or-later
// Lists the streams in the directories of CUDAIPC_PATH as devices.

#include "devices/finder.h"
#include "devices/watcher.h"
#include "plugin/plugin.h"

struct GstCudaPoolDeviceProvider {
  GstDeviceProvider parent;
  std::shared_ptr<cudaipc::gst::DeviceWatcher>* watcher;  // While it is started.
};

struct GstCudaPoolDeviceProviderClass {
  GstDeviceProviderClass parent;
};

G_DEFINE_TYPE(GstCudaPoolDeviceProvider, gst_cuda_pool_device_provider, GST_TYPE_DEVICE_PROVIDER)

namespace cudaipc::gst {
namespace {

std::shared_ptr<DeviceWatcher>*& watcher_of(GstDeviceProvider* provider) {
  return reinterpret_cast<GstCudaPoolDeviceProvider*>(provider)->watcher;
}

GList* probe(GstDeviceProvider* /*provider*/) {
  GList* devices = nullptr;
  logging_failure([&] {
    for (auto& [address, found] : StreamFinder().find())
      devices = g_list_append(devices, found.device.release());
  });
  return devices;
}

gboolean start(GstDeviceProvider* provider) {
  logging_failure([&] {
    auto watcher = std::make_unique<std::shared_ptr<DeviceWatcher>>(new DeviceWatcher(provider));
    (*watcher)->start();
    watcher_of(provider) = watcher.release();
  });
  return watcher_of(provider) != nullptr;
}

void stop(GstDeviceProvider* provider) {
  (*watcher_of(provider))->stop();
  delete std::exchange(watcher_of(provider), nullptr);
}

}  // namespace

bool register_device_provider(GstPlugin* plugin) {
  return gst_device_provider_register(plugin, "cudapooldeviceprovider", GST_RANK_PRIMARY,
                                      gst_cuda_pool_device_provider_get_type());
}

}  // namespace cudaipc::gst

static void gst_cuda_pool_device_provider_class_init(GstCudaPoolDeviceProviderClass* klass) {
  klass->parent.probe = cudaipc::gst::probe;
  klass->parent.start = cudaipc::gst::start;
  klass->parent.stop = cudaipc::gst::stop;
  gst_device_provider_class_set_static_metadata(
      &klass->parent, "cudaipc streams", "Source/Audio/Video",
      "Lists the streams in the directories of CUDAIPC_PATH", "The gst-cudaipc project");
}

static void gst_cuda_pool_device_provider_init(GstCudaPoolDeviceProvider* /*self*/) {}
