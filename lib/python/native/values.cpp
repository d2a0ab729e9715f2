// SPDX-License-Identifier: LGPL-2.1-or-later
#include "values.h"
#include "metas.h"

#include <strings.h>
#include <cmath>

namespace cudaipc::python {
namespace {

int32_t pixels(double value, const char* name) {
  const double number = std::round(value);
  if (!(number >= INT32_MIN && number <= INT32_MAX))
    fail(PyExc_ValueError, "{} is out of range: {}", name, value);
  return static_cast<int32_t>(number);
}

// A tracker's or a classifier's number often comes as a column of an array of floats.
nb::object as_int_if_whole(nb::handle value, const char* name) {
  if (PyLong_Check(value.ptr()))
    return nb::borrow(value);
  const double number = real_number(value, name);
  if (!std::isfinite(number) || number != std::trunc(number))
    return nb::float_(number);
  // By way of the value itself, since a double cannot hold every 64-bit number.
  return run(PyNumber_Long, value.ptr());
}

float confidence_from(nb::handle given) {
  const double confidence = given.is_none() ? -1 : real_number(given, "a region's confidence");
  if (!given.is_none() && !(confidence >= 0))
    fail(PyExc_ValueError, "a region's confidence is {}; give no less than 0, or None", given);
  return static_cast<float>(confidence);
}

int32_t id_from(nb::handle region, const char* field, const char* name) {
  const nb::object given = nb::getattr(region, field, nb::none());
  const int32_t id = given.is_none() ? 0 : whole_number<int32_t>(given, name);
  if (!given.is_none() && id <= 0)
    fail(PyExc_ValueError, "{} is {}; count from 1, or give None", name, id);
  return id;
}

std::string label_from(nb::handle label) {
  constexpr const char* name = "a region's label";
  if (label.is_none())
    return "";
  if (!nb::isinstance<nb::str>(label) && PyNumber_Check(label.ptr()))
    return nb::str(as_int_if_whole(label, name)).c_str();
  return c_text(label, name);
}

}  // namespace

nb::str text_from(std::string_view text) {
  PyObject* decoded = PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "replace");
  if (!decoded)
    throw nb::python_error();
  return nb::steal<nb::str>(decoded);
}

std::string c_text(nb::handle text, const char* name) {
  if (!nb::isinstance<nb::str>(text))
    fail(PyExc_TypeError, "{} is {!r}; give a str", name, text);
  const auto encoded = nb::steal<nb::bytes>(PyUnicode_EncodeFSDefault(text.ptr()));
  if (!encoded.is_valid())
    throw nb::python_error();
  std::string bytes(encoded.c_str(), encoded.size());
  if (bytes.find('\0') != std::string::npos)
    fail(PyExc_ValueError, "{} has a NUL character: {!r}", name, text);
  return bytes;
}

nb::object convert(PyObject* (*conversion)(PyObject*), nb::handle value, const char* name,
                   const char* wanted) try {
  return run(conversion, value.ptr());
} catch (const nb::python_error& error) {
  if (!error.matches(PyExc_TypeError))
    throw;
  fail(PyExc_TypeError, "{} is {!r}; give {}", name, value, wanted);
}

double real_number(nb::handle value, const char* name) {
  // Unlike float(), this parses no text.
  const auto as_float = [](PyObject* object) {
    const double number = PyFloat_AsDouble(object);
    return PyErr_Occurred() ? nullptr : PyFloat_FromDouble(number);
  };
  return nb::cast<double>(convert(as_float, value, name, "a number"));
}

size_t choice_from(nb::handle value, std::span<const Option::Choice> choices, const char* name) {
  nb::list names;
  for (const Option::Choice& choice : choices) {
    if (nb::isinstance<nb::str>(value) && strcasecmp(c_text(value, name).c_str(), choice.name) == 0)
      return names.size();
    names.append(choice.name);
  }
  fail(PyExc_ValueError, "{} is {!r}; use one of {}", name, value, names);
}

cudaipc_backend backend_named(nb::handle name) {
  constexpr std::array backends{CUDAIPC_BACKEND_AUTO, CUDAIPC_BACKEND_CUDA, CUDAIPC_BACKEND_HOST};
  return backends.at(choice_from(name, ProducerSettings::backends, "backend"));
}

nb::tuple tuple_of(std::span<const int64_t> numbers) {
  nb::list list;
  for (const int64_t number : numbers)
    list.append(number);
  return nb::tuple(list);
}

void refuse_fractions(const std::array<double, 4>& box, const char* name) {
  const auto is_small = [](double number) { return std::abs(number) <= 1; };
  const auto is_whole = [](double number) { return number == std::trunc(number); };
  if (std::ranges::all_of(box, is_small) && !std::ranges::all_of(box, is_whole)) {
    fail(PyExc_ValueError,
         "{} is ({}, {}, {}, {}), which looks like fractions of the picture; give pixels", name,
         box[0], box[1], box[2], box[3]);
  }
}

wire::Region region_from(nb::handle region) {
  if (!nb::hasattr(region, "confidence"))
    fail(PyExc_TypeError, "{!r} is no region; give cudaipc.Region(x, y, width, height)", region);
  const auto field = [&](const char* name) {
    return run(PyObject_GetAttrString, region.ptr(), name);
  };
  std::array<double, 4> box{};
  constexpr std::array names{"a region's x", "a region's y", "a region's width",
                             "a region's height"};
  for (size_t i = 0; i < box.size(); ++i)
    box.at(i) = real_number(field(names.at(i) + strlen("a region's ")), names.at(i));
  refuse_fractions(box, "a region");
  // A box that is there at all takes a pixel.
  const auto length = [&](size_t i) {
    return pixels(box.at(i) > 0 ? std::max(box.at(i), 1.0) : box.at(i), names.at(i));
  };
  const nb::object confidence = field("confidence");
  const nb::object track = field("track");
  const nb::object attributes = nb::getattr(region, "attributes", nb::none());
  constexpr const char* track_name = "a region's track";
  return {
      .x = pixels(box[0], names[0]),
      .y = pixels(box[1], names[1]),
      .width = length(2),
      .height = length(3),
      .confidence = confidence_from(confidence),
      .track = track.is_none()
                   ? CUDAIPC_NO_TRACK
                   : whole_number<uint64_t>(as_int_if_whole(track, track_name), track_name),
      .label = label_from(field("label")),
      .id = id_from(region, "id", "a region's id"),
      .parent = id_from(region, "parent", "a region's parent"),
      .attributes = attributes.is_none() ? wire::Bytes() : fields_for(attributes, "attributes")};
}

// Past the class's own constructor, which would take several times as long.
nb::object to_python(const wire::Region& r) {
  const nb::tuple box =
      nb::make_tuple(r.x, r.y, r.width, r.height, text_from(r.label),
                     r.confidence < 0 ? nb::none() : nb::cast(r.confidence),
                     r.track == CUDAIPC_NO_TRACK ? nb::none() : nb::cast(r.track));
  nb::object region =
      run(PyTuple_Type.tp_new, reinterpret_cast<PyTypeObject*>(package().region.ptr()),
          nb::make_tuple(box).ptr(), nullptr);
  auto details = nb::borrow<nb::dict>(run(PyObject_GenericGetDict, region.ptr(), nullptr));
  details["id"] = r.id;
  if (r.parent > 0)
    details["parent"] = r.parent;
  if (!r.attributes.empty())
    details["attributes"] = app_dict_of(r.attributes);
  return region;
}

}  // namespace cudaipc::python
