// SPDX-License-Identifier: LGPL-2.1-or-later
// GStreamer's structures as typed fields, and back from a peer's.
#pragma once

#include <gst/gst.h>

#include <optional>

#include "common/ref.h"
#include "wire/values.h"

namespace cudaipc::gst {

// An application's meta has keys on the wire, and their spellings here. See stream/app_meta.h.
enum class Names { as_they_are, spelt };

// False if it holds a pointer or an object, which mean nothing in another process.
bool can_cross(const GValue* value);
// Nothing, if a field cannot cross.
std::optional<wire::Bytes> encode_fields(const GstStructure* structure, Names names);
// As a wire::Structure.
std::optional<wire::Bytes> encode_structure(const GstStructure* structure);

// Adding a field to a structure takes time in proportion to the fields that it has. So those beyond
// this many go into one field, which a sink unpacks again.
inline constexpr size_t most_fields = 10'000;
inline constexpr const char* packed_fields_name = "cudaipc-more-fields";

// False if a field names a type that this process lacks.
bool decode_fields(wire::ByteView fields, Names names, GstStructure* target);
// Null in that case.
Ref<GstStructure> decode_structure(wire::ByteView structure);

}  // namespace cudaipc::gst
