// SPDX-License-Identifier: LGPL-2.1-or-later
#include "translate/reframing.h"

#include <gst/video/video.h>

#include "common/ref.h"

namespace cudaipc::gst {
namespace {

using wire::Affine;

struct Shape {
  wire::Size size;
  double aspect = 0;  // As it is displayed.
};

Shape shape_at(GstPad* pad) {
  const Ref<GstCaps> caps(gst_pad_get_current_caps(pad));
  if (!caps || gst_caps_get_size(caps.get()) == 0)
    return {};
  const GstStructure* fields = gst_caps_get_structure(caps.get(), 0);
  int width = 0;
  int height = 0;
  int wide = 1;
  int high = 1;
  gst_structure_get_int(fields, "width", &width);
  gst_structure_get_int(fields, "height", &height);
  gst_structure_get_fraction(fields, "pixel-aspect-ratio", &wide, &high);
  if (width <= 0 || height <= 0 || wide <= 0)
    return {};
  return {{static_cast<uint32_t>(width), static_cast<uint32_t>(height)},
          1.0 * width * wide / height / high};
}

// Of a type that fits an int.
std::optional<int> property_of(GstObject* element, const char* name, GType type) {
  const GParamSpec* spec = g_object_class_find_property(G_OBJECT_GET_CLASS(element), name);
  if (!spec || spec->value_type != type || !(spec->flags & G_PARAM_READABLE))
    return std::nullopt;
  int value = 0;
  g_object_get(element, name, &value, nullptr);
  return value;
}

wire::Orientation turn_for(int direction, GstPad* input) {
  if (direction != GST_VIDEO_ORIENTATION_AUTO)
    return direction < GST_VIDEO_ORIENTATION_AUTO ? wire::Orientation(direction)
                                                  : wire::Orientation::upright;
  for (guint i = 0; const Ref<GstEvent> event{gst_pad_get_sticky_event(input, GST_EVENT_TAG, i)};
       ++i) {
    GstTagList* tags = nullptr;
    gst_event_parse_tag(event.get(), &tags);
    if (const std::optional<wire::Orientation> turn = orientation_in(tags))
      return *turn;
  }
  return wire::Orientation::upright;
}

// How much is cut off at the start. To videocrop -1 is whatever fits the caps, and to videobox a
// border.
std::optional<int> cut_of(GstObject* element, const char* start, const char* end, int both) {
  const std::optional<int> first = property_of(element, start, G_TYPE_INT);
  const std::optional<int> last = property_of(element, end, G_TYPE_INT);
  if (!first || !last)
    return std::nullopt;
  if (*first != -1 || *first + *last == both)
    return first;
  return *last == -1 ? both / 2 : both - *last;
}

// Adds one element to a path that starts at its output.
void step_back(GstObject* element, GstPad* input, const Shape& in, const Shape& out, Path& path) {
  const auto left =
      cut_of(element, "left", "right", static_cast<int>(in.size.width - out.size.width));
  const auto top =
      cut_of(element, "top", "bottom", static_cast<int>(in.size.height - out.size.height));
  const auto direction = property_of(element, "video-direction", GST_TYPE_VIDEO_ORIENTATION_METHOD);
  path.may_change |= direction || (left && top);
  path.sets_upright |= direction == GST_VIDEO_ORIENTATION_AUTO;
  path.input = in.size;
  if (left && top) {
    path.to_input = path.to_input.then(Affine::onto(*left, *top, 1, 1));
    path.only_scales &= in.size == out.size && *left == 0 && *top == 0;
    return;
  }

  const Affine turn =
      Affine::undoing(direction ? turn_for(*direction, input) : wire::Orientation::upright);
  const double aspect = turn.xx == 0 ? 1 / in.aspect : in.aspect;
  double width = out.size.width;
  double height = out.size.height;
  if (property_of(element, "add-borders", G_TYPE_BOOLEAN).value_or(FALSE)) {
    width = std::clamp(std::floor(width * aspect / out.aspect + 1e-6), 1.0, width);
    height = std::clamp(std::floor(height * out.aspect / aspect + 1e-6), 1.0, height);
  }
  const bool is_plain = turn == Affine() && width == out.size.width && height == out.size.height;
  path.only_scales &= is_plain;
  if (is_plain && in.size == out.size)
    return;
  const Affine content = Affine::onto(std::floor((out.size.width - width) / 2),
                                      std::floor((out.size.height - height) / 2), width, height);
  path.to_input = path.to_input.then(content.inverse()).then(turn).then(Affine::onto(in.size));
}

// Null unless there is exactly one.
Ref<GstPad> only_input_for(GstPad* output) {
  std::vector<Ref<GstPad>> inputs;
  if (GstIterator* links = gst_pad_iterate_internal_links(output)) {
    for (GValue link = G_VALUE_INIT; gst_iterator_next(links, &link) == GST_ITERATOR_OK;
         g_value_unset(&link))
      inputs.emplace_back(GST_PAD_CAST(g_value_dup_object(&link)));
    gst_iterator_free(links);
  }
  return inputs.size() == 1 ? std::move(inputs.front()) : nullptr;
}

}  // namespace

Path path_to(GstPad* sink_pad) {
  Path path;
  path.input = path.output = shape_at(sink_pad).size;
  for (Ref<GstPad> output(gst_pad_get_peer(sink_pad)); output;) {
    const Ref<GstPad> input = only_input_for(output.get());
    const Ref<GstObject> owner(gst_pad_get_parent(output.get()));
    if (!input || !owner)
      break;
    const Shape in = shape_at(input.get());
    const Shape out = shape_at(output.get());
    if (in.size && out.size && GST_IS_ELEMENT(owner.get()) && !GST_IS_BIN(owner.get()))
      step_back(owner.get(), input.get(), in, out, path);
    output.reset(gst_pad_get_peer(input.get()));
  }
  return path;
}

// Older versions of GStreamer's own function confuse the two diagonals.
std::optional<wire::Orientation> orientation_in(const GstTagList* tags) {
  const char* name = "";
  gst_tag_list_peek_string_index(tags, GST_TAG_IMAGE_ORIENTATION, 0, &name);
  const auto* found = std::ranges::find(wire::orientation_names, std::string_view(name));
  if (found == wire::orientation_names.end())
    return std::nullopt;
  return wire::Orientation(found - wire::orientation_names.begin());
}

}  // namespace cudaipc::gst
