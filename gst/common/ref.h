// SPDX-License-Identifier: LGPL-2.1-or-later
// Owning pointers to GStreamer's types.
#pragma once

#include <gst/gst.h>

#include <memory>
#include <string>
#include <utility>

namespace cudaipc::gst {

struct Unref {
  void operator()(char* text) const { g_free(text); }
  void operator()(GstStructure* structure) const { gst_structure_free(structure); }
  void operator()(GstBuffer* buffer) const { gst_buffer_unref(buffer); }
  void operator()(GstCaps* caps) const { gst_caps_unref(caps); }
  void operator()(GstContext* context) const { gst_context_unref(context); }
  void operator()(GstEvent* event) const { gst_event_unref(event); }
  void operator()(GstMemory* memory) const { gst_memory_unref(memory); }
  void operator()(GstMessage* message) const { gst_message_unref(message); }
  void operator()(GstMiniObject* object) const { gst_mini_object_unref(object); }
  void operator()(GstQuery* query) const { gst_query_unref(query); }
  void operator()(GstSample* sample) const { gst_sample_unref(sample); }
  void operator()(GstTagList* tags) const { gst_tag_list_unref(tags); }
  template <class Object>
  void operator()(Object* object) const {
    gst_object_unref(object);
  }
};

template <class T>
using Ref = std::unique_ptr<T, Unref>;

// Takes over a reference that the caller owns.
template <class T>
Ref<T> adopt(T* owned) {
  return Ref<T>(owned);
}

// Identifies an object without keeping it alive.
template <class Object>
class WeakRef {
 public:
  explicit WeakRef(Object* object) { g_weak_ref_init(&ref_, object); }
  WeakRef(const WeakRef&) = delete;
  ~WeakRef() { g_weak_ref_clear(&ref_); }

  Ref<Object> get() { return adopt(static_cast<Object*>(g_weak_ref_get(&ref_))); }

 private:
  GWeakRef ref_{};
};

// The outermost bin that holds the element, or else the element itself.
inline Ref<GstObject> top_level_of(GstElement* element) {
  Ref<GstObject> top(GST_OBJECT_CAST(gst_object_ref(element)));
  while (GstObject* parent = gst_object_get_parent(top.get()))
    top.reset(parent);
  return top;
}

inline std::string take_string(char* owned) {
  const Ref<char> text(owned);
  return text ? text.get() : "";
}

}  // namespace cudaipc::gst
