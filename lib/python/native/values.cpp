// SPDX-License-Identifier: LGPL-2.1-or-later
#include "values.h"

#include <cmath>

namespace cudaipc::python {
namespace {

int32_t pixels(nb::handle value, const char* name) {
  const double number = std::round(real_number(value, name));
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
    if (value.equal(nb::str(choice.name)))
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

wire::Region region_from(nb::handle region) {
  if (!nb::hasattr(region, "confidence"))
    fail(PyExc_TypeError, "{!r} is no region; give cudaipc.Region(x, y, width, height)", region);
  const auto field = [&](const char* name) {
    return run(PyObject_GetAttrString, region.ptr(), name);
  };
  const nb::object confidence = field("confidence");
  const nb::object track = field("track");
  constexpr const char* track_name = "a region's track";
  return {.x = pixels(field("x"), "a region's x"),
          .y = pixels(field("y"), "a region's y"),
          .width = pixels(field("width"), "a region's width"),
          .height = pixels(field("height"), "a region's height"),
          .confidence =
              confidence.is_none() ? -1.0F : nb::cast<float>(run(PyNumber_Float, confidence.ptr())),
          .track = track.is_none()
                       ? CUDAIPC_NO_TRACK
                       : whole_number<uint64_t>(as_int_if_whole(track, track_name), track_name),
          .label = label_from(field("label"))};
}

nb::object to_python(const wire::Region& r) {
  return call(package().region, r.x, r.y, r.width, r.height, text_from(r.label),
              r.confidence < 0 ? nb::none() : nb::cast(r.confidence),
              r.track == CUDAIPC_NO_TRACK ? nb::none() : nb::cast(r.track));
}

}  // namespace cudaipc::python
