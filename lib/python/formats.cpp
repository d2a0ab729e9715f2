// SPDX-License-Identifier: LGPL-2.1-or-later
// Answers the package's questions from the library's table of formats.

#include "wire/formats.h"

using cudaipc::wire::format_named;

extern "C" bool is_channels_first(const char* name) {
  return format_named(name).is_stack();
}

// How many pixels share one group of samples in the first plane.
extern "C" int pixels_per_group(const char* name) {
  return format_named(name).planes[0].columns_shared;
}
