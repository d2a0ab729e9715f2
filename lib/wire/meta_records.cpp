// SPDX-License-Identifier: LGPL-2.1-or-later
#include "wire/meta_records.h"

#include <unordered_set>

namespace cudaipc::wire {
namespace {

Structure custom_meta_in(const MetaRecord& record) {
  Reader body(record.body);
  auto name = body.next<std::string>();
  body.next<std::vector<std::string>>();  // Its tags.
  std::optional<Structure> structure = parse_structure(body.next<std::string_view>());
  if (!structure)
    throw Error(Errc::protocol, "a malformed custom meta, ", quote(name));
  structure->name = std::move(name);
  return std::move(*structure);
}

bool is_app_meta(const MetaRecord& record) {
  return record.kind == MetaRecord::custom_kind &&
         unpack<std::string_view>(record.body) == app_meta_name;
}

}  // namespace

PlainMetas read_plain_metas(ByteView metas) {
  PlainMetas plain;
  for (Reader records(metas); !records.done();) {
    const auto record = records.next<MetaRecord>();
    if (record.kind == MetaRecord::custom_kind) {
      plain.custom.push_back(custom_meta_in(record));
    } else if (record.kind == MetaRecord::reference_time_kind) {
      ReferenceTime& time = plain.reference_times.emplace_back();
      Reader{record.body}(time.reference, time.timestamp, time.duration);
    }
  }
  return plain;
}

void add_app_meta(std::vector<Field> fields, Bytes& metas) {
  Structure meta{.name = app_meta_name};
  Bytes rest;
  for (Reader records(metas); !records.done();) {
    if (const auto record = records.next<MetaRecord>(); is_app_meta(record))
      meta.set_all(custom_meta_in(record).fields);
    else
      Writer{rest}(record);
  }
  // Python keeps a list or a dict as JSON, under the key and this suffix.
  const auto key_of = [](const Field& field) {
    const std::string_view name = field.name;
    return name.substr(0, name.size() - (name.ends_with(".json") ? 5 : 0));
  };
  std::unordered_set<std::string_view> keys;
  std::ranges::transform(fields, std::inserter(keys, keys.end()), key_of);
  std::erase_if(meta.fields, [&](const Field& old) { return keys.contains(key_of(old)); });
  meta.set_all(std::move(fields));
  Bytes body;
  Writer{body}(meta.name, std::vector<std::string>(), meta.text());
  Writer{rest}(MetaRecord{MetaRecord::custom_kind, app_meta_name, body});
  metas = std::move(rest);
}

std::array<uint32_t, 4> clipped_box(const Region& region) {
  const auto clip = [](int64_t number) {
    return static_cast<uint32_t>(std::max<int64_t>(number, 0));
  };
  return {clip(region.x), clip(region.y), clip(int64_t{region.width} + std::min(region.x, 0)),
          clip(int64_t{region.height} + std::min(region.y, 0))};
}

}  // namespace cudaipc::wire
