// SPDX-License-Identifier: LGPL-2.1-or-later
// Gives regions their ids, and makes one list of those of several stages.
#pragma once

#include "wire/messages.h"

namespace cudaipc {

// Gives the new ones an identity, and an id unless they have one that is still free. The same
// regions get the same on every run.
void identify(std::vector<wire::Region>& regions);

// Each of `given` that has the id of one of `former` is that region, edited.
void recognise(std::span<wire::Region> given, std::span<const wire::Region> former);

struct MoreRegions {
  std::span<const wire::Region> regions;
  wire::Affine to_frame;
  int64_t age = 0;
};

// A region that is there already only gains the fields that it lacks. Of the regions that one stage
// has made, only those of the newest frame count. An older one gives its fields to the one that it
// has become.
void merge_regions(std::span<const MoreRegions> lists, std::vector<wire::Region>& regions);

}  // namespace cudaipc
