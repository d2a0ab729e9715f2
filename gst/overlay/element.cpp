// SPDX-License-Identifier: LGPL-2.1-or-later
// cudaipcoverlay: the GObject around a Canvas.

#include <gst/base/gstbasetransform.h>

#include "common/properties.h"
#include "common/report.h"
#include "overlay/canvas.h"
#include "plugin/plugin.h"
#include "source/encoders.h"

namespace cudaipc::gst {
namespace {

struct OverlaySettings {
  std::vector<std::string> blur;

  static void options(auto& self, const auto& visit) {
    visit(self.blur, Option{.name = "blur",
                            .nick = "Blur",
                            .meaning = "The labels of the regions to hide, separated by commas",
                            .may_change = true});
  }
};

struct OverlayParts {
  std::mutex mutex;  // Guards the settings. No other lock is taken under it.
  OverlaySettings settings;
  std::optional<Canvas> canvas;  // From start to stop, for the streaming thread.
};

struct OverlayElement {
  GstBaseTransform parent;
  OverlayParts* parts;
};

GstBaseTransformClass* transform_class = nullptr;

OverlayParts& parts_of(gpointer element) {
  return *static_cast<OverlayElement*>(element)->parts;
}

GstCaps* caps_of_overlay() {
  std::array<std::string, 2> names;  // In CUDA memory, and in system memory.
  for (const wire::Format& format : wire::formats) {
    const GstVideoFormat known = gst_video_format_from_string(std::string(format.name).c_str());
    if (!format.has_planes() || known == GST_VIDEO_FORMAT_UNKNOWN)
      continue;
    for (size_t i = gstcuda::takes(known) ? 0 : 1; i < names.size(); ++i)
      names.at(i).append(names.at(i).empty() ? "" : ",").append(format.name);
  }
  const auto with = [](const std::string& formats) {
    return cat(",format={", formats, "},width=[1,16384],height=[1,16384];");
  };
  return gst_caps_from_string(
      cat(names[0].empty() ? "" : "video/x-raw(memory:CUDAMemory)" + with(names[0]), "video/x-raw",
          with(names[1]))
          .c_str());
}

// The base class has nothing left to do after this.
GstFlowReturn draw(GstBaseTransform* base, GstBuffer* in, GstBuffer** out) try {
  OverlayParts& parts = parts_of(base);
  std::unique_lock lock(parts.mutex);
  const std::vector<std::string> blur = parts.settings.blur;
  lock.unlock();
  Ref<GstBuffer> made = parts.canvas->draw(in, blur);
  *out = made ? made.release() : in;
  return GST_FLOW_OK;
} catch (const Canvas::NoBuffer& none) {
  return none.flow;
} catch (const std::exception& error) {
  post_error(GST_ELEMENT_CAST(base), error);
  return GST_FLOW_ERROR;
}

void install_drawing(GstBaseTransformClass* klass) {
  klass->start = [](GstBaseTransform* base) -> gboolean {
    return guarded(GST_ELEMENT_CAST(base), false, [&] {
      return parts_of(base).canvas.emplace(base->sinkpad, base->srcpad), true;
    });
  };
  klass->stop = [](GstBaseTransform* base) {
    return parts_of(base).canvas.reset(), gboolean{TRUE};
  };
  klass->set_caps = [](GstBaseTransform* base, GstCaps* caps, GstCaps*) -> gboolean {
    return guarded(GST_ELEMENT_CAST(base), false,
                   [&] { return parts_of(base).canvas->set_caps(caps), true; });
  };
  klass->sink_event = [](GstBaseTransform* base, GstEvent* event) {
    guarded(GST_ELEMENT_CAST(base), false, [&] {
      if (GST_EVENT_TYPE(event) == GST_EVENT_TAG)
        parts_of(base).canvas->note_tags(event);
      else if (GST_EVENT_TYPE(event) == GST_EVENT_STREAM_START)
        parts_of(base).canvas->forget_tags();
      return true;
    });
    return transform_class->sink_event(base, event);
  };
  klass->decide_allocation = [](GstBaseTransform* base, GstQuery* query) -> gboolean {
    const bool has_adapted = guarded(GST_ELEMENT_CAST(base), false,
                                     [&] { return parts_of(base).canvas->adapt_to(query), true; });
    // The base class would activate a pool that we may not use. A buffer that goes on as it is
    // keeps its strides.
    while (gst_query_get_n_allocation_pools(query) > 0)
      gst_query_remove_nth_allocation_pool(query, 0);
    return has_adapted;
  };
  klass->propose_allocation = [](GstBaseTransform*, GstQuery* downstream,
                                 GstQuery* query) -> gboolean {
    if (downstream && gst_query_find_allocation_meta(downstream, GST_VIDEO_META_API_TYPE, nullptr))
      gst_query_add_allocation_meta(query, GST_VIDEO_META_API_TYPE, nullptr);
    return TRUE;
  };
  klass->prepare_output_buffer = draw;
  klass->transform = [](GstBaseTransform*, GstBuffer*, GstBuffer*) { return GST_FLOW_OK; };
}

void init_overlay_class(gpointer klass, gpointer /*data*/) {
  transform_class = static_cast<GstBaseTransformClass*>(g_type_class_peek_parent(klass));
  auto* object_class = G_OBJECT_CLASS(klass);
  object_class->set_property = [](GObject* object, guint id, const GValue* value, GParamSpec*) {
    guarded(nullptr, false, [&] {
      const std::lock_guard lock(parts_of(object).mutex);
      return set_option<OverlaySettings>(parts_of(object).settings, id, value, nullptr).empty();
    });
  };
  object_class->get_property = [](GObject* object, guint id, GValue* value, GParamSpec*) {
    guarded(nullptr, false, [&] {
      const std::lock_guard lock(parts_of(object).mutex);
      return get_option(parts_of(object).settings, id, value), true;
    });
  };
  object_class->finalize = [](GObject* object) {
    delete &parts_of(object);
    G_OBJECT_CLASS(transform_class)->finalize(object);
  };
  install_options<OverlaySettings>(object_class);

  auto* element_class = GST_ELEMENT_CLASS(klass);
  const Ref<GstCaps> caps(caps_of_overlay());
  gst_element_class_add_pad_template(
      element_class, gst_pad_template_new("sink", GST_PAD_SINK, GST_PAD_ALWAYS, caps.get()));
  gst_element_class_add_pad_template(
      element_class, gst_pad_template_new("src", GST_PAD_SRC, GST_PAD_ALWAYS, caps.get()));
  gst_element_class_set_static_metadata(
      element_class, "Region overlay", "Filter/Editor/Video",
      "Draws or hides regions of interest and detections, on the GPU or in system memory",
      "The gst-cudaipc project");
  install_drawing(GST_BASE_TRANSFORM_CLASS(klass));
}

}  // namespace

GType overlay_type() {
  static const GType type = g_type_register_static_simple(
      GST_TYPE_BASE_TRANSFORM, overlay_type_name, sizeof(GstBaseTransformClass), init_overlay_class,
      sizeof(OverlayElement),
      [](GTypeInstance* instance, gpointer) {
        reinterpret_cast<OverlayElement*>(instance)->parts = new OverlayParts;
      },
      {});
  return type;
}

}  // namespace cudaipc::gst
