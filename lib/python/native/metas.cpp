// SPDX-License-Identifier: LGPL-2.1-or-later
#include "metas.h"

#include <nanobind/stl/string_view.h>

#include <cmath>

#include "api/boundary.h"
#include "stream/app_meta.h"
#include "stream/results.h"

namespace cudaipc::python {
namespace {

using FieldType = wire::Field::Type;

// A key is any str, also one that is no Unicode.
constexpr const char* any_text = "surrogatepass";

nb::object value_of(const wire::Field& field, int depth);

nb::dict dict_of(wire::ByteView fields, int depth, bool is_spelt = false) {
  nb::dict dict;
  wire::for_each_field(fields, [&](const wire::Field& field) {
    dict[is_spelt ? text_from(spelling_of(field)) : text_from(wire::text_in(field.name))] =
        value_of(field, depth);
  });
  return dict;
}

nb::object value_of(const wire::Field& field, int depth) {
  nb::object value;
  if (field.use_number([&](auto number) { value = nb::cast(number); }))
    return value;
  if (field.type == FieldType::structure)
    return dict_of(wire::unpack<wire::Structure>(field.data).content, wire::deeper_than(depth));
  if (field.type == FieldType::other) {
    const auto other = wire::unpack<wire::OtherValue>(field.data);
    return call(package().other_in, text_from(other.type), text_from(other.text));
  }
  if (field.type != FieldType::array && field.type != FieldType::list)
    return text_from(wire::text_in(field.data));
  nb::list items;
  wire::for_each_field(field.data, [&](const wire::Field& item) {
    items.append(value_of(item, wire::deeper_than(depth)));
  });
  return items;
}

nb::object key_of(const wire::Field& field) {
  const std::string_view key = wire::text_in(field.name);
  if (PyObject* decoded = PyUnicode_DecodeUTF8(key.data(), std::ssize(key), any_text))
    return nb::steal(decoded);
  PyErr_Clear();
  return text_from(spelling_of(field));
}

void add_to_dict(wire::ByteView fields, nb::dict& all) {
  wire::for_each_field(fields, [&](const wire::Field& field) {
    if (field.type != FieldType::json) {
      all[key_of(field)] = value_of(field, 0);
      return;
    }
    const nb::object item = call(package().json_in, key_of(field), value_of(field, 0));
    all[item[0]] = item[1];
  });
}

nb::object time_from(uint64_t nanoseconds) {
  return nanoseconds == wire::none ? nb::none() : nb::cast(nanoseconds);
}

// Adds at most the bytes that a value takes, and throws as soon as those are too many. Writing a
// huge value out only to refuse it would take far longer.
void count_bytes(nb::handle value, int depth, uint64_t& bytes) {
  const auto add = [&](uint64_t more) { wire::check_metadata_size(bytes += more); };
  constexpr int deepest = 16;  // A value may hold itself.
  if (nb::isinstance<nb::str>(value))
    return add(nb::len(value));
  if (PyLong_Check(value.ptr()) || PyFloat_Check(value.ptr()))
    return add(PyFloat_Check(value.ptr()) ? 4 : 2);
  if (nb::isinstance<nb::dict>(value) && depth < deepest) {
    add(4 * nb::len(value));
    for (const auto [key, item] : nb::borrow<nb::dict>(value))
      count_bytes(item, depth + 1, bytes);
  } else if ((nb::isinstance<nb::list>(value) || nb::isinstance<nb::tuple>(value)) &&
             depth < deepest) {
    for (const nb::handle item : value)
      count_bytes(item, depth + 1, bytes);
  } else if (const nb::object shape = nb::getattr(value, "shape", nb::none());
             nb::isinstance<nb::tuple>(shape)) {
    add(2 * whole_number<uint64_t>(call(nb::module_::import_("math").attr("prod"), shape),
                                   "an array's size"));
  } else {
    add(1);
  }
}

template <class Number>
bool write_if_it_fits(nb::handle value, std::string_view key, FieldType type, wire::Bytes& fields) {
  Number number{};
  const bool fits = nb::try_cast(value, number);
  if (fits)
    wire::Writer{fields}(wire::Field::of(key, type, number));
  return fits;
}

// False if it is no number, boolean or string that GStreamer can have.
bool write_plain(nb::handle value, std::string_view key, wire::Bytes& fields) {
  if (PyBool_Check(value.ptr()))
    return write_if_it_fits<bool>(value, key, FieldType::boolean, fields);
  if (PyLong_Check(value.ptr())) {
    return write_if_it_fits<int32_t>(value, key, FieldType::int32, fields) ||
           write_if_it_fits<int64_t>(value, key, FieldType::int64, fields) ||
           write_if_it_fits<uint64_t>(value, key, FieldType::uint64, fields);
  }
  if (PyFloat_Check(value.ptr())) {
    return std::isfinite(PyFloat_AsDouble(value.ptr())) &&
           write_if_it_fits<double>(value, key, FieldType::float64, fields);
  }
  std::string_view text;
  const bool is_string = nb::try_cast(value, text) && text.find('\0') == text.npos;
  if (is_string)
    wire::Writer{fields}(wire::Field{wire::bytes_in(key), FieldType::string, wire::bytes_in(text)});
  return is_string;
}

void write_field(nb::handle key, nb::object value, const char* owner, wire::Bytes& fields) {
  if (!nb::isinstance<nb::str>(key))
    fail(PyExc_TypeError, "{} has the key {!r}; give a str", owner, key);
  const auto encoded =
      nb::borrow<nb::bytes>(run(PyUnicode_AsEncodedString, key.ptr(), "utf-8", any_text));
  const std::string_view name(encoded.c_str(), encoded.size());
  uint64_t bytes = fields.size();
  count_bytes(value, 0, bytes);
  if (write_plain(value, name, fields))
    return;
  if (nb::hasattr(value, "tolist") && write_plain(value = call(value.attr("tolist")), name, fields))
    return;
  const auto json = nb::borrow<nb::bytes>(call(package().json_for, owner, key, value));
  wire::Writer{fields}(wire::Field{wire::bytes_in(name), FieldType::json,
                                   wire::bytes_in({json.c_str(), json.size()})});
}

}  // namespace

wire::Bytes fields_for(nb::handle meta, const char* name) {
  if (!nb::hasattr(meta, "items"))
    fail(PyExc_TypeError, "{} is a {}; give a dict", name, meta.type().attr("__name__"));
  wire::Bytes fields;
  for (const nb::handle item : call(meta.attr("items")))
    write_field(item[0], item[1], name, fields);
  return fields;
}

nb::object app_dict_of(wire::ByteView fields) {
  nb::dict all;
  add_to_dict(fields, all);
  return call(package().read_only_dict, all);
}

nb::object meta_of(const FrameState& frame) {
  nb::dict all;
  for (const wire::CustomMeta& meta :
       wire::read_plain_metas(frame.facts->description.metas).custom) {
    if (meta.name == app_meta_name)
      add_to_dict(meta.content, all);
  }
  return call(package().read_only_dict, all);
}

nb::object results_of(const FrameState& frame) {
  nb::dict ages;
  for (const auto& [address, age] :
       result_ages(wire::read_plain_metas(frame.facts->description.metas))) {
    if (age >= 0)
      ages[run(PyUnicode_DecodeFSDefaultAndSize, address.data(), std::ssize(address))] = age;
  }
  return call(package().read_only_dict, ages);
}

nb::object custom_metas_of(const FrameState& frame) {
  nb::list metas;
  for (const wire::CustomMeta& meta :
       wire::read_plain_metas(frame.facts->description.metas).custom) {
    metas.append(call(package().custom_meta, text_from(meta.name),
                      dict_of(meta.content, 0, meta.name == app_meta_name)));
  }
  return nb::tuple(metas);
}

nb::object reference_timestamps_of(const FrameState& frame) {
  nb::list times;
  for (const wire::ReferenceTime& time :
       wire::read_plain_metas(frame.facts->description.metas).reference_times) {
    times.append(call(package().reference_timestamp, text_from(time.reference),
                      time_from(time.timestamp), time_from(time.duration)));
  }
  return nb::tuple(times);
}

}  // namespace cudaipc::python
