// SPDX-License-Identifier: LGPL-2.1-or-later
// Walks a pipeline from a pad, through elements and bins.
#pragma once

#include <set>
#include <vector>

#include "common/ref.h"

namespace cudaipc::gst {

// The pads at which the walk away from `start` ends: those of an element that `is_last`, or that
// leads no further.
template <class Predicate>
std::vector<Ref<GstPad>> ends_from(GstPad* start, const Predicate& is_last) {
  std::vector<Ref<GstPad>> ends;
  std::vector<Ref<GstPad>> exits;
  std::set<GstPad*> seen;
  exits.emplace_back(GST_PAD_CAST(gst_object_ref(start)));
  for (size_t i = 0; i < exits.size(); ++i) {
    Ref<GstPad> entrance(gst_pad_get_peer(exits[i].get()));
    const Ref<GstObject> owner(entrance ? gst_pad_get_parent(entrance.get()) : nullptr);
    GstIterator* links =
        owner && !is_last(owner.get()) ? gst_pad_iterate_internal_links(entrance.get()) : nullptr;
    bool leads_on = false;
    // A change of the pads meanwhile is followed by a new negotiation.
    for (GValue link = G_VALUE_INIT; links && gst_iterator_next(links, &link) == GST_ITERATOR_OK;
         g_value_unset(&link)) {
      leads_on = true;
      if (seen.insert(GST_PAD_CAST(g_value_get_object(&link))).second)
        exits.emplace_back(GST_PAD_CAST(g_value_dup_object(&link)));
    }
    if (links)
      gst_iterator_free(links);
    if (owner && !leads_on)
      ends.push_back(std::move(entrance));
  }
  return ends;
}

}  // namespace cudaipc::gst
