// SPDX-License-Identifier: LGPL-2.1-or-later
#include "metas.h"

#include "api/boundary.h"
#include "wire/meta_records.h"

namespace cudaipc::python {
namespace {

// Anything deeper stays text.
constexpr int deepest = 32;

nb::list fields_of(const std::vector<wire::Field>& fields, int depth);

// Its text, a list of items, or a tuple of a structure's fields. Items and fields are as below.
nb::object value_of(const wire::Field& field, int depth) {
  const std::string_view text = field.value;
  if (depth < deepest && (field.type == "structure" || field.type == "GstStructure")) {
    // It is in brackets or in quotes.
    const bool has_brackets = field.is_nested && text.starts_with('[');
    if (const auto inner =
            wire::parse_structure(has_brackets ? text.substr(1, text.size() - 2) : text))
      return nb::tuple(fields_of(inner->fields, depth + 1));
  }
  if (auto items = field.is_nested && depth < deepest ? wire::parse_items(text) : std::nullopt) {
    for (wire::Field& item : *items)
      item.type = item.type.empty() ? field.type : item.type;
    return fields_of(*items, depth + 1);
  }
  return text_from(text);
}

nb::list fields_of(const std::vector<wire::Field>& fields, int depth) {
  nb::list list;
  for (const wire::Field& field : fields)
    list.append(
        nb::make_tuple(text_from(field.name), text_from(field.type), value_of(field, depth)));
  return list;
}

wire::PlainMetas plain_metas_of(const FrameState& frame) {
  wire::PlainMetas plain;
  check(api::guarded([&] { return plain = wire::read_plain_metas(frame.metas), CUDAIPC_OK; }));
  return plain;
}

nb::object time_from(uint64_t nanoseconds) {
  return nanoseconds == wire::none ? nb::none() : nb::cast(nanoseconds);
}

}  // namespace

nb::object meta_of(const FrameState& frame) {
  wire::Structure all;
  for (wire::Structure& meta : plain_metas_of(frame).custom) {
    if (meta.name == wire::app_meta_name)
      all.set_all(std::move(meta.fields));
  }
  return call(package().meta_in, fields_of(all.fields, 0));
}

nb::object custom_metas_of(const FrameState& frame) {
  nb::list metas;
  for (const wire::Structure& meta : plain_metas_of(frame).custom)
    metas.append(nb::make_tuple(text_from(meta.name), fields_of(meta.fields, 0)));
  return call(package().custom_metas_in, metas);
}

nb::object reference_timestamps_of(const FrameState& frame) {
  nb::list times;
  for (const wire::ReferenceTime& time : plain_metas_of(frame).reference_times) {
    times.append(call(package().reference_timestamp, text_from(time.reference),
                      time_from(time.timestamp), time_from(time.duration)));
  }
  return nb::tuple(times);
}

}  // namespace cudaipc::python
