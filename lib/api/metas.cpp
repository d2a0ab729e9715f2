// SPDX-License-Identifier: LGPL-2.1-or-later
// Metas for C, where every value is text.

#include <charconv>
#include <cmath>
#include <iomanip>

#include "api/frame.h"
#include "api/programs.h"
#include "stream/app_meta.h"
#include "stream/results.h"

using namespace cudaipc;
using namespace cudaipc::api;

namespace {

using FieldType = wire::Field::Type;

// GStreamer's, in the order of FieldType.
constexpr auto type_names = std::to_array<std::string_view>(
    {"boolean", "int", "uint", "gint64", "guint64", "float", "double", "string", "string",
     "GstValueArray", "GstValueList", "structure"});

// Nothing if the text is no such number.
template <class Number>
std::optional<wire::Bytes> number_in(std::string_view text) {
  if constexpr (std::is_same_v<Number, bool>) {
    return text == "true" || text == "false" ? std::optional(wire::pack(text == "true"))
                                             : std::nullopt;
  } else {
    Number number{};
    const auto [end, failure] = std::from_chars(text.begin(), text.end(), number);
    // To GStreamer an integer with a leading zero is octal.
    const bool is_octal = std::is_integral_v<Number> && text != "0" &&
                          (text.starts_with('0') || text.starts_with("-0"));
    const bool is_valid = failure == std::errc() && end == text.end() && std::isfinite(number);
    return is_valid && !is_octal ? std::optional(wire::pack(number)) : std::nullopt;
  }
}

void write_field(const cudaipc_field& given, wire::Bytes& fields) {
  const std::string_view name = &required(given.name, "a field's name");
  const std::string_view type = &required(given.type, "a field's type");
  const std::string_view text = &required(given.value, "a field's value");
  constexpr std::string_view in_names =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+/:.";
  if (name.empty() || name.find_first_not_of(in_names) != name.npos) {
    throw Error(Errc::invalid, "a field of the meta is named ", quote(name),
                "; use letters, digits and _-+/:.");
  }
  const auto index = static_cast<size_t>(std::ranges::find(type_names, type) - type_names.begin());
  if (index > static_cast<size_t>(FieldType::string)) {
    throw Error(Errc::invalid, "the meta's field ", quote(name), " has the type ", quote(type),
                "; use string, boolean, int, uint, gint64, guint64, float or double");
  }
  wire::check_metadata_size(fields.size() + text.size());

  constexpr std::array<uint8_t, sizeof(double)> zero{};
  wire::Field field{wire::bytes_in(name), static_cast<FieldType>(index), zero};
  std::optional<wire::Bytes> number;
  const bool is_number =
      field.use_number([&](auto kind) { number = number_in<decltype(kind)>(text); });
  if (is_number ? !number : !is_utf8(text))
    throw Error(Errc::invalid, "the meta's field ", quote(name), " is no ", type, ": ",
                quote(text));
  field.data = number ? *number : wire::bytes_in(text);
  write_spelt(field, fields);
}

std::string_view type_of(const wire::Field& field) {
  return field.type == FieldType::other ? wire::unpack<wire::OtherValue>(field.data).type
                                        : type_names.at(static_cast<size_t>(field.type));
}

// As GStreamer writes it. Only a string inside another value has quotes.
void append_value(const wire::Field& field, int depth, std::string& text) {
  const auto append_number = [&](auto number) {
    std::array<char, 32> digits{};
    if constexpr (std::is_same_v<decltype(number), bool>)
      text += number ? "true" : "false";
    else
      text.append(digits.data(), std::to_chars(digits.begin(), digits.end(), number).ptr);
  };
  const auto append_all = [&](wire::ByteView fields, const char* separator) {
    wire::for_each_field(fields, [&](const wire::Field& inner) {
      text.append(std::exchange(separator, ", ")).append(wire::text_in(inner.name));
      text.append(inner.name.empty() ? "(" : "=(").append(type_of(inner)).append(")");
      append_value(inner, wire::deeper_than(depth), text);
    });
  };
  if (field.use_number(append_number))
    return;
  if (field.type == FieldType::other) {
    text += wire::unpack<wire::OtherValue>(field.data).text;
  } else if (field.type == FieldType::structure) {
    const auto structure = wire::unpack<wire::Structure>(field.data);
    text.append("[").append(structure.name);
    append_all(structure.content, ", ");
    text += ";]";
  } else if (field.type == FieldType::array || field.type == FieldType::list) {
    text += field.type == FieldType::array ? "< " : "{ ";
    append_all(field.data, "");
    text += field.type == FieldType::array ? " >" : " }";
  } else {
    text += depth == 0 ? std::string(wire::text_in(field.data))
                       : cat(std::quoted(wire::text_in(field.data)));
  }
}

class Metas : public cudaipc_metas {
 public:
  explicit Metas(const wire::Frame& frame) : cudaipc_metas{} {
    const wire::PlainMetas plain = wire::read_plain_metas(frame.metas);
    for (const wire::CustomMeta& meta : plain.custom) {
      const std::span fields = keep_fields(meta.content, meta.name == app_meta_name);
      custom_.push_back({keep(meta.name), fields.size(), fields.data()});
    }
    for (const wire::ReferenceTime& time : plain.reference_times)
      times_.push_back({keep(time.reference), time_of(time.timestamp), time_of(time.duration)});
    for (const wire::Region& region : frame.regions) {
      const std::span attributes = keep_fields(region.attributes, true);
      details_.push_back(
          {region.id, std::max(region.parent, 0), attributes.size(), attributes.data()});
    }
    for (const auto& [address, age] : result_ages(plain)) {
      if (age >= 0)
        ages_.push_back({keep(address), age});
    }
    static_cast<cudaipc_metas&>(*this) = {sizeof(cudaipc_metas), custom_.size(), custom_.data(),
                                          times_.size(),         times_.data(),  details_.data(),
                                          ages_.size(),          ages_.data()};
  }

 private:
  std::span<const cudaipc_field> keep_fields(wire::ByteView encoded, bool are_spelt) {
    std::vector<cudaipc_field>& fields = fields_.emplace_back();
    wire::for_each_field(encoded, [&](const wire::Field& field) {
      std::string value;
      append_value(field, 0, value);
      fields.push_back({are_spelt ? keep(spelling_of(field)) : keep(wire::text_in(field.name)),
                        keep(type_of(field)), keep(value)});
    });
    return fields;
  }

  const char* keep(std::string_view text) { return texts_.emplace_back(text).c_str(); }

  std::deque<std::string> texts_;
  std::deque<std::vector<cudaipc_field>> fields_;
  std::vector<cudaipc_custom_meta> custom_;
  std::vector<cudaipc_reference_time> times_;
  std::vector<cudaipc_region_details> details_;
  std::vector<cudaipc_result_age> ages_;
};

}  // namespace

[[gnu::hot]] Metadata cudaipc::api::metadata_from(const cudaipc_metadata* given) {
  const cudaipc_metadata from = read_struct(given, CUDAIPC_METADATA_INIT, "metadata");
  Metadata metadata{from.pts,  from.dts,       from.duration,       from.clock_time,
                    from.like, from.dependent, from.replace_regions};
  for (const cudaipc_region& r : required_list(from.regions, from.region_count, "regions"))
    metadata.regions.push_back(
        {r.x, r.y, r.width, r.height, r.confidence, r.track, r.label ? r.label : ""});
  for (size_t i = 0; from.region_details && i < from.region_count; ++i) {
    const cudaipc_region_details& details = from.region_details[i];
    metadata.regions[i].id = details.id;
    metadata.regions[i].parent = details.parent;
    for (const cudaipc_field& field :
         required_list(details.attributes, details.attribute_count, "attributes"))
      write_field(field, metadata.regions[i].attributes);
  }
  for (const auto& [name, tensor] : required_list(from.tensors, from.tensor_count, "tensors"))
    metadata.tensors.emplace_back(&required(name, "an attachment's name"), tensor);
  for (const cudaipc_field& field : required_list(from.fields, from.field_count, "fields"))
    write_field(field, metadata.fields);
  return metadata;
}

cudaipc_result cudaipc_frame_get_metas(cudaipc_frame* frame, const cudaipc_metas** metas) {
  return guarded([&] {
    required(metas, "metas") = nullptr;
    const auto read = std::make_shared<Metas>(usable(frame, "frame").description);
    std::call_once(frame->reads_metas, [&] { frame->metas = read; });
    *metas = frame->metas.get();
    return CUDAIPC_OK;
  });
}
