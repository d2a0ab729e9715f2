// SPDX-License-Identifier: LGPL-2.1-or-later
// The buffer pool that the sink proposes, so that upstream writes straight into slots.
#pragma once

#include <gst/gst.h>

#include "buffers/contexts.h"
#include "common/ref.h"
#include "producer/producer.h"

namespace cudaipc::gst {

// It recycles no buffer: each one is a new loan, and only the ledger knows when a slot is free. It
// keeps working after `sink`, on which it posts its errors, has stopped.
Ref<GstBufferPool> make_slot_pool(GstElement* sink, std::shared_ptr<Arena> arena,
                                  const ElementDevice& where);

}  // namespace cudaipc::gst
