// SPDX-License-Identifier: LGPL-2.1-or-later
// The elements' names.

#include <array>

#include "common/report.h"
#include "plugin/plugin.h"

namespace cudaipc::gst {
namespace {

// An element class knows one factory, so a second name needs a second type.
GType alias_of(GType parent, const char* name) {
  GTypeQuery sizes;
  g_type_query(parent, &sizes);
  const GType alias = g_type_register_static_simple(parent, name, sizes.class_size, nullptr,
                                                    sizes.instance_size, nullptr, {});
  gst_element_type_set_skip_documentation(alias);
  return alias;
}

// A plugin that loads later replaces our factory in the registry. We put it back.
void hold_name(GstRegistry* registry, const char* name) {
  GstPluginFeature* factory = gst_registry_lookup_feature(registry, name);
  GST_OBJECT_FLAG_SET(factory, GST_OBJECT_FLAG_MAY_BE_LEAKED);
  const auto take_back = [](GstRegistry* owner, GstPluginFeature* added, gpointer data) {
    auto* ours = static_cast<GstPluginFeature*>(data);
    if (added == ours || g_strcmp0(GST_OBJECT_NAME(added), GST_OBJECT_NAME(ours)) != 0)
      return;
    GST_INFO("taking the name %s back from %s", GST_OBJECT_NAME(ours),
             gst_plugin_feature_get_plugin_name(added));
    // The rival's element class points to its factory for good, without a reference.
    GST_OBJECT_FLAG_SET(gst_object_ref(added), GST_OBJECT_FLAG_MAY_BE_LEAKED);
    gst_registry_add_feature(owner, ours);
  };
  g_signal_connect_data(registry, "feature-added", G_CALLBACK(+take_back), factory,
                        [](gpointer held, GClosure*) { gst_object_unref(held); }, {});
}

}  // namespace

bool register_elements(GstPlugin* plugin) {
  // Only a ranked element is chosen for a URI, and that must be one that nvcodec cannot replace.
  const bool registered =
      gst_element_register(plugin, "cudaipcsink", GST_RANK_NONE, sink_type()) &&
      gst_element_register(plugin, "cudaipcsrc", GST_RANK_NONE, source_type()) &&
      gst_element_register(plugin, "cudaipcoverlay", GST_RANK_NONE, overlay_type()) &&
      gst_element_register(plugin, "cudapoolsink", GST_RANK_NONE,
                           alias_of(sink_type(), "GstCudaPoolSink")) &&
      gst_element_register(plugin, "cudapoolsrc", GST_RANK_PRIMARY,
                           alias_of(source_type(), "GstCudaPoolSrc"));
  if (registered) {
    hold_name(gst_registry_get(), "cudaipcsink");
    hold_name(gst_registry_get(), "cudaipcsrc");
  }
  return registered;
}

}  // namespace cudaipc::gst
