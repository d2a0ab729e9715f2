// SPDX-License-Identifier: LGPL-2.1-or-later
#include "stream/app_meta.h"

#include <charconv>
#include <unordered_map>

namespace cudaipc {
namespace {

constexpr std::string_view json_suffix = ".json";

bool is_spelt_as_itself(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_' ||
         c == '/' || c == ':' || c == '-';
}

std::string key_spelt_as(std::string_view name) {
  std::string key;
  for (name = name == "+" ? "" : name; !name.empty();) {
    uint8_t byte = 0;
    const bool is_code =
        name.size() >= 3 && name.front() == '+' &&
        std::from_chars(name.begin() + 1, name.begin() + 3, byte, 16).ptr == name.begin() + 3;
    key += is_code ? static_cast<char>(byte) : name.front();
    name.remove_prefix(is_code ? 3 : 1);
  }
  return key;
}

}  // namespace

[[gnu::hot]] std::string spelling_of(const wire::Field& field) {
  if (!field.spelling.empty())
    return std::string(field.spelling);
  constexpr std::string_view digits = "0123456789abcdef";
  std::string name = field.name.empty() ? "+" : "";
  for (const uint8_t byte : field.name) {
    if (is_spelt_as_itself(static_cast<char>(byte)))
      name += static_cast<char>(byte);
    else
      name += {'+', digits[byte / 16], digits[byte % 16]};
  }
  return name.append(field.type == wire::Field::Type::json ? json_suffix : "");
}

[[gnu::hot]] void write_spelt(const wire::Field& field, wire::Bytes& fields) {
  const std::string_view name = wire::text_in(field.name);
  const bool is_json = field.type == wire::Field::Type::string && name.ends_with(json_suffix);
  const std::string key =
      key_spelt_as(name.substr(0, name.size() - (is_json ? json_suffix.size() : 0)));
  wire::Field keyed{wire::bytes_in(key), is_json ? wire::Field::Type::json : field.type,
                    field.data};
  if (spelling_of(keyed) != name)
    keyed.spelling = name;
  wire::Writer{fields}(keyed);
}

std::vector<std::string_view> add_missing_fields(wire::ByteView more, wire::Bytes& fields) {
  std::unordered_map<std::string_view, wire::Field> known;
  wire::for_each_field(
      fields, [&](const wire::Field& field) { known.emplace(wire::text_in(field.name), field); });
  wire::Bytes added;
  std::vector<std::string_view> clashes;
  wire::for_each_field(more, [&](const wire::Field& field) {
    const auto same = known.find(wire::text_in(field.name));
    if (same == known.end())
      wire::Writer{added}(field);
    else if (same->second.type != field.type || !std::ranges::equal(same->second.data, field.data))
      clashes.push_back(wire::text_in(field.name));
  });
  fields.insert(fields.end(), added.begin(), added.end());
  return clashes;
}

void add_app_meta(wire::ByteView fields, wire::Bytes& metas) {
  using Record = wire::MetaRecord;
  std::vector<wire::Field> merged;
  std::unordered_map<std::string_view, size_t> places;
  const auto add = [&](const wire::Field& field) {
    const auto [place, is_new] = places.try_emplace(wire::text_in(field.name), merged.size());
    (is_new ? merged.emplace_back() : merged[place->second]) = field;
  };
  wire::Bytes rest;
  for (wire::Reader records(metas); !records.done();) {
    const auto record = records.next<Record>();
    if (record.kind == Record::custom_kind &&
        wire::unpack<std::string_view>(record.body) == app_meta_name)
      wire::for_each_field(wire::unpack<wire::CustomMeta>(record.body).content, add);
    else
      wire::Writer{rest}(record);
  }
  wire::for_each_field(fields, add);

  wire::Bytes content;
  content.reserve(fields.size());
  for (const wire::Field& field : merged)
    wire::Writer{content}(field);
  const wire::Bytes body = wire::pack(wire::CustomMeta{app_meta_name, {}, content});
  wire::Writer{rest}(Record{Record::custom_kind, app_meta_name, body});
  metas = std::move(rest);
}

}  // namespace cudaipc
