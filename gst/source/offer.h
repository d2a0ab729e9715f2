// SPDX-License-Identifier: LGPL-2.1-or-later
// The caps that the source can give for a producer's stream.
#pragma once

#include <gst/gst.h>

#include "common/ref.h"
#include "wire/messages.h"

namespace cudaipc::gst {

// The producer's own caps first, then the same in the other kind of memory where the frames allow
// it. Null for a stream without caps.
// `has_gpu` is false if the frames are in host memory here, wherever the producer has them.
Ref<GstCaps> caps_offer(const wire::Stream& stream, bool has_gpu);

// The first of the offer that `pad`'s peer takes, or null.
Ref<GstCaps> choose_caps(GstCaps* offer, GstPad* pad);

}  // namespace cudaipc::gst
