// SPDX-License-Identifier: LGPL-2.1-or-later
// The structs of the C API that grow. A program that was built for an earlier release passes a
// shorter one, and every later release takes it.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>

#include "cudaipc.h"
#include "os/error.h"

namespace cudaipc::api {

// Each struct's size in the release that brought it, which is up to the end of its last field and
// the padding. A new field must start at or after that, since old programs leave the padding unset.
template <class Struct>
inline constexpr size_t first_size = 0;

template <class Struct, class Field>
constexpr size_t size_up_to(size_t offset) {
  return (offset + sizeof(Field) + alignof(Struct) - 1) / alignof(Struct) * alignof(Struct);
}

template <>
inline constexpr size_t first_size<cudaipc_stats> =
    size_up_to<cudaipc_stats, uint32_t>(offsetof(cudaipc_stats, peers));
template <>
inline constexpr size_t first_size<cudaipc_consumer_options> =
    size_up_to<cudaipc_consumer_options, int64_t>(offsetof(cudaipc_consumer_options, busy_poll_ns));
template <>
inline constexpr size_t first_size<cudaipc_producer_options> =
    size_up_to<cudaipc_producer_options, const char*>(offsetof(cudaipc_producer_options,
                                                               allowed_uids));
template <>
inline constexpr size_t first_size<cudaipc_format> =
    size_up_to<cudaipc_format, size_t>(offsetof(cudaipc_format, size));
template <>
inline constexpr size_t first_size<cudaipc_metadata> =
    size_up_to<cudaipc_metadata, const void*>(offsetof(cudaipc_metadata, regions));

template <class Struct>
void check_size(const Struct& given, const char* name) {
  static_assert(first_size<Struct> > 0, "name the struct's first size above");
  if (given.struct_size < first_size<Struct>)
    throw Error(Errc::invalid, "'", name, "' has a wrong struct_size; start from its _INIT macro");
}

// A struct that we read grows by multiples of this, padded with a reserved field if need be. So a
// size that is 8 too large, which release 1.0 refuses, never becomes a valid one.
inline constexpr size_t growth_step = 16;

// A caller that was built for a later release must not have its settings ignored in silence.
[[noreturn]] inline void refuse_unknown_fields(const char* name) {
  throw Error(Errc::invalid, "'", name, "' was not made by its _INIT macro, or comes from a later ",
              "cudaipc.h than this library's, ", CUDAIPC_VERSION, "; if so, update the library");
}

// The fields that the caller does not know keep their defaults.
template <class Struct>
Struct read_struct(const Struct* given, Struct defaults, const char* name) {
  static_assert((sizeof(Struct) - first_size<Struct>) % growth_step == 0);
  if (!given)
    return defaults;
  check_size(*given, name);
  if (given->struct_size > sizeof(Struct) ||
      (sizeof(Struct) - given->struct_size) % growth_step != 0)
    refuse_unknown_fields(name);
  std::memcpy(&defaults, given, given->struct_size);
  return defaults;
}

// Fills the fields that both sides know, and sets struct_size to say how many those are.
template <class Struct>
void write_struct(Struct& to, Struct from, const char* name) {
  check_size(to, name);
  from.struct_size = std::min(to.struct_size, sizeof(Struct));
  std::memcpy(&to, &from, from.struct_size);
}

}  // namespace cudaipc::api
