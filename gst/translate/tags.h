// SPDX-License-Identifier: LGPL-2.1-or-later
// Tag lists, as the payload of an event or a part of one.
#pragma once

#include <gst/gst.h>

#include "common/ref.h"
#include "translate/omissions.h"
#include "wire/bytes.h"

namespace cudaipc::gst {

// Leaves out the tags that cannot cross, and the largest if together they exceed an event's limit.
wire::Bytes encode_tags(const GstTagList* tags, Omissions& omissions);

// Registers the tags that this process does not know.
Ref<GstTagList> decode_tags(wire::ByteView payload, Omissions& omissions);

}  // namespace cudaipc::gst
