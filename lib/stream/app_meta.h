// SPDX-License-Identifier: LGPL-2.1-or-later
// The custom meta that is an application's `meta`.
//
// Its keys are any text, and its values may be JSON. GStreamer's structures have neither, so the
// elements and C see a key under a name that docs/results.md describes.
#pragma once

#include "wire/meta_records.h"

namespace cudaipc {

inline constexpr const char* app_meta_name = "CudaIpcMeta";

// The name that GStreamer and C see for one of its fields.
std::string spelling_of(const wire::Field& field);
// Appends a field that has such a name.
void write_spelt(const wire::Field& field, wire::Bytes& fields);

// Adds fields to it, in place of those of the same keys.
void add_app_meta(wire::ByteView fields, wire::Bytes& metas);

// Appends those whose keys `fields` lacks. Returns the keys of the others that have another value
// there, which point into `more`.
std::vector<std::string_view> add_missing_fields(wire::ByteView more, wire::Bytes& fields);

}  // namespace cudaipc
