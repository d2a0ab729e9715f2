// SPDX-License-Identifier: LGPL-2.1-or-later
// Python's values as the C API's, with errors that name the argument, and back.
#pragma once

#include <span>
#include <string>
#include <utility>
#include <vector>

#include "interpreter.h"
#include "stream/options.h"
#include "wire/messages.h"

namespace cudaipc::python {

// `format` is that of Python's str.format().
template <class... Parts>
[[noreturn]] void fail(nb::handle type, const char* format, const Parts&... parts) {
  PyErr_SetObject(type.ptr(), nb::str(format).format(parts...).ptr());
  throw nb::python_error();
}

// A peer's text may be anything, so what is not UTF-8 is replaced.
nb::str text_from(std::string_view text);
std::string c_text(nb::handle text, const char* name);

// Python's own conversion, such as PyNumber_Index. Its TypeError names the value, and what to give.
nb::object convert(PyObject* (*conversion)(PyObject*), nb::handle value, const char* name,
                   const char* wanted);

template <class Number>
Number whole_number(nb::handle value, const char* name) {
  const nb::object whole = convert(PyNumber_Index, value, name, "a whole number");
  Number number{};
  if (!nb::try_cast(whole, number))
    fail(PyExc_ValueError, "{} is out of range: {}", name, value);
  return number;
}

// Refuses text, of which "false" would be true.
inline bool is_true(nb::handle value, const char* name) {
  if (nb::isinstance<nb::str>(value) || nb::isinstance<nb::bytes>(value))
    fail(PyExc_TypeError, "{} is {!r}; give True or False", name, value);
  return static_cast<bool>(nb::bool_(value));
}

double real_number(nb::handle value, const char* name);
// Its place among the choices.
size_t choice_from(nb::handle value, std::span<const Option::Choice> choices, const char* name);
cudaipc_backend backend_named(nb::handle name);
nb::tuple tuple_of(std::span<const int64_t> numbers);

// Throws for a box that would be empty or a single pixel, since its numbers go from 0 to 1.
void refuse_fractions(const std::array<double, 4>& box, const char* name);
// Takes what a detector gives: fractions of pixels, numbers for labels, and any library's scalars.
wire::Region region_from(nb::handle region);
nb::object to_python(const wire::Region& r);

}  // namespace cudaipc::python
