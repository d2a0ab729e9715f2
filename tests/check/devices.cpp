// SPDX-License-Identifier: LGPL-2.1-or-later
// The device provider, as a program uses it.

#include <atomic>
#include <filesystem>

#include "check/pipelines.h"

namespace cudaipc::test::devices_suite {

namespace {

Ref<GstDeviceProvider> provider_for_this_test() {
  g_setenv("CUDAIPC_PATH", std::filesystem::path(address()).parent_path().c_str(), TRUE);
  return Ref<GstDeviceProvider>(gst_device_provider_factory_get_by_name("cudapooldeviceprovider"));
}

size_t count_devices(GstDeviceProvider* provider) {
  GList* devices = gst_device_provider_get_devices(provider);
  const size_t count = g_list_length(devices);
  g_list_free_full(devices, gst_object_unref);
  return count;
}

}  // namespace

TEST(a_probe_gives_a_device_whose_element_has_the_streams_address) {
  const Ref<GstDeviceProvider> provider = provider_for_this_test();
  CHECK_EQ(count_devices(provider.get()), 0U);
  const Sender sender("");
  GList* devices = gst_device_provider_get_devices(provider.get());
  CHECK_EQ(g_list_length(devices), 1U);
  const Ref<GstElement> source(GST_ELEMENT(
      gst_object_ref_sink(gst_device_create_element(GST_DEVICE(devices->data), nullptr))));
  g_list_free_full(devices, gst_object_unref);
  char* taken = nullptr;
  g_object_get(source.get(), "address", &taken, nullptr);
  CHECK_EQ(take_string(taken), address());
}

TEST(a_handler_of_the_providers_bus_may_stop_it) {
  struct Finding {
    Ref<GstDeviceProvider> provider = provider_for_this_test();
    std::atomic<bool> has_stopped{false};
  };
  static Finding finding;
  GstDeviceProvider* provider = finding.provider.get();
  CHECK(gst_device_provider_start(provider));
  const Ref<GstBus> bus(gst_device_provider_get_bus(provider));
  const auto stop_at_first = [](GstBus*, GstMessage* message, gpointer) {
    if (GST_MESSAGE_TYPE(message) == GST_MESSAGE_DEVICE_ADDED) {
      gst_device_provider_stop(finding.provider.get());
      finding.has_stopped = true;
    }
    gst_message_unref(message);
    return GST_BUS_DROP;
  };
  gst_bus_set_sync_handler(bus.get(), stop_at_first, nullptr, nullptr);
  const Sender sender("");
  EVENTUALLY(finding.has_stopped.load());

  gst_bus_set_sync_handler(bus.get(), nullptr, nullptr, nullptr);
  CHECK(gst_device_provider_start(provider));
  EVENTUALLY(count_devices(provider) == 1);
  gst_device_provider_stop(provider);
}

}  // namespace cudaipc::test::devices_suite
