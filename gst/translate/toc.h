// SPDX-License-Identifier: LGPL-2.1-or-later
// A table of contents, as the payload of an event.
#pragma once

#include <gst/gst.h>

#include "common/ref.h"
#include "translate/omissions.h"
#include "wire/bytes.h"

namespace cudaipc::gst {

wire::Bytes encode_toc(GstEvent* event, Omissions& omissions);
Ref<GstEvent> decode_toc(wire::ByteView payload, GstTocScope scope, Omissions& omissions);

}  // namespace cudaipc::gst
