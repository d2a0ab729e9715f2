// SPDX-License-Identifier: LGPL-2.1-or-later
#include "devices/device.h"

#include <filesystem>

#include "source/offer.h"

struct GstCudaPoolDevice {
  GstDevice parent;
  char* address;
};

struct GstCudaPoolDeviceClass {
  GstDeviceClass parent;
};

G_DEFINE_TYPE(GstCudaPoolDevice, gst_cuda_pool_device, GST_TYPE_DEVICE)

namespace cudaipc::gst {
namespace {

char*& address_of(gpointer device) {
  return static_cast<GstCudaPoolDevice*>(device)->address;
}

GstElement* create_element(GstDevice* device, const char* name) {
  GstElement* source = gst_element_factory_make("cudapoolsrc", name);
  if (source)
    g_object_set(source, "address", address_of(device), nullptr);
  return source;
}

void finalize(GObject* device) {
  g_free(address_of(device));
  G_OBJECT_CLASS(gst_cuda_pool_device_parent_class)->finalize(device);
}

const char* class_of(const wire::Stream& stream) {
  if (stream.is_raw_video() || stream.caps.starts_with("video/") ||
      stream.caps.starts_with("image/"))
    return "Video/Source";
  return stream.caps.starts_with("audio/") ? "Audio/Source" : "Source";
}

}  // namespace

Ref<GstDevice> make_device(const std::string& address, const wire::Stream& stream) {
  Ref<GstCaps> caps = caps_offer(stream, stream.location.backend == Backend::cuda);
  if (!caps)
    caps.reset(gst_caps_new_any());
  const Ref<GstStructure> properties(
      gst_structure_new("cudaipc-device", "device.api", G_TYPE_STRING, "cudaipc", "cudaipc.address",
                        G_TYPE_STRING, printable(address).c_str(), nullptr));
  const std::string name = printable(std::filesystem::path(address).filename().string());
  gpointer device = g_object_new(gst_cuda_pool_device_get_type(), "display-name", name.c_str(),
                                 "caps", caps.get(), "device-class", class_of(stream), "properties",
                                 properties.get(), nullptr);
  address_of(device) = g_strdup(address.c_str());
  return Ref<GstDevice>(GST_DEVICE_CAST(gst_object_ref_sink(device)));
}

}  // namespace cudaipc::gst

static void gst_cuda_pool_device_class_init(GstCudaPoolDeviceClass* klass) {
  G_OBJECT_CLASS(klass)->finalize = cudaipc::gst::finalize;
  klass->parent.create_element = cudaipc::gst::create_element;
}

static void gst_cuda_pool_device_init(GstCudaPoolDevice* /*self*/) {}
