// SPDX-License-Identifier: LGPL-2.1-or-later
// The fields of an application's meta, from C and from Python.
#pragma once

#include "cudaipc.h"
#include "wire/values.h"

namespace cudaipc::api {

// What Python passes for metadata, since its values need not become text. Its `struct_size` tells
// it from C's.
struct TypedMetadata : cudaipc_metadata {
  wire::ByteView typed_fields;
};

// Adds the metadata's fields to a frame's metas. Throws for one that is not valid.
void add_fields(const TypedMetadata& metadata, wire::Bytes& metas);

}  // namespace cudaipc::api
