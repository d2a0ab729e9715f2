// SPDX-License-Identifier: LGPL-2.1-or-later
// The records that a frame's metas are made of, and those kinds that programs without GStreamer
// read and write. docs/protocol.md has the encodings.

#pragma once

#include "wire/messages.h"
#include "wire/structure_text.h"

namespace cudaipc::wire {

struct MetaRecord {
  static constexpr uint8_t reference_time_kind = 5;
  static constexpr uint8_t custom_kind = 8;

  uint8_t kind = 0;
  std::string_view name;  // For the warning of a consumer that cannot rebuild it.
  ByteView body;

  static void fields(auto& self, auto& io) { io(self.kind, self.name, self.body); }
};

// The custom meta that is an application's `meta`.
inline constexpr const char* app_meta_name = "CudaIpcMeta";

struct ReferenceTime {
  std::string reference;  // Caps.
  uint64_t timestamp = none;
  uint64_t duration = none;
};

struct PlainMetas {
  std::vector<Structure> custom;  // Each has the name of its meta.
  std::vector<ReferenceTime> reference_times;
};

// Throws Errc::protocol if they are malformed.
PlainMetas read_plain_metas(ByteView metas);

// Adds fields to the application's meta, in place of those of the same names.
void add_app_meta(std::vector<Field> fields, Bytes& metas);

// What a region of interest meta can hold of a region: it has no negative numbers.
std::array<uint32_t, 4> clipped_box(const Region& region);

}  // namespace cudaipc::wire
