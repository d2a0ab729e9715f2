// SPDX-License-Identifier: LGPL-2.1-or-later
// The records that a frame's metas are made of, and those kinds that programs without GStreamer
// read and write. docs/protocol.md has the encodings.

#pragma once

#include <optional>
#include "wire/messages.h"
#include "wire/values.h"

namespace cudaipc::wire {

struct MetaRecord {
  static constexpr uint8_t crop_kind = 2;
  static constexpr uint8_t reference_time_kind = 5;
  static constexpr uint8_t custom_kind = 8;
  // Its body starts with an Affine, from the pixels of its masks to the frame's.
  static constexpr uint8_t analytics_kind = 9;

  uint8_t kind = 0;
  std::string_view name;  // For the warning of a consumer that cannot rebuild it.
  ByteView body;

  static void fields(auto& self, auto& io) { io(self.kind, self.name, self.body); }
};

// These point into the metas.
struct CustomMeta {
  std::string_view name;
  std::vector<std::string> tags;
  ByteView content;  // Its fields.

  static void fields(auto& self, auto& io) { io(self.name, self.tags, self.content); }
};

struct ReferenceTime {
  std::string_view reference;  // Caps.
  uint64_t timestamp = none;
  uint64_t duration = none;

  static void fields(auto& self, auto& io) { io(self.reference, self.timestamp, self.duration); }
};

struct PlainMetas {
  std::vector<CustomMeta> custom;
  std::vector<ReferenceTime> reference_times;
};

// Throws Errc::protocol if they are malformed.
inline PlainMetas read_plain_metas(ByteView metas) {
  PlainMetas plain;
  for (Reader records(metas); !records.done();) {
    const auto record = records.next<MetaRecord>();
    if (record.kind == MetaRecord::custom_kind)
      plain.custom.push_back(unpack<CustomMeta>(record.body));
    else if (record.kind == MetaRecord::reference_time_kind)
      plain.reference_times.push_back(unpack<ReferenceTime>(record.body));
  }
  return plain;
}

// The x, y, width and height of the crop meta among these.
[[gnu::hot]] inline std::optional<std::array<uint32_t, 4>> crop_in(ByteView metas) {
  for (Reader records(metas); !records.done();) {
    if (const auto record = records.next<MetaRecord>(); record.kind == MetaRecord::crop_kind)
      return unpack<std::array<uint32_t, 4>>(record.body);
  }
  return std::nullopt;
}

// What a region of interest meta can hold of a region: it has no negative numbers.
inline std::array<uint32_t, 4> clipped_box(const Region& region) {
  const auto clip = [](int64_t number) {
    return static_cast<uint32_t>(std::max<int64_t>(number, 0));
  };
  return {clip(region.x), clip(region.y), clip(int64_t{region.width} + std::min(region.x, 0)),
          clip(int64_t{region.height} + std::min(region.y, 0))};
}

}  // namespace cudaipc::wire
