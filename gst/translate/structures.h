// SPDX-License-Identifier: LGPL-2.1-or-later
// Caps as GStreamer's own text, and back from a peer's.
#pragma once

#include <gst/gst.h>

#include <optional>
#include <string>

#include "common/ref.h"
#include "translate/omissions.h"

namespace cudaipc::gst {

// Leaves out the fields that cannot cross.
std::string to_text(const GstCaps* caps, Omissions& omissions);

// Null if the text is malformed, or names a type that this process lacks.
Ref<GstStructure> parse_structure(const std::string& text);
Ref<GstCaps> parse_caps(const std::string& text);

}  // namespace cudaipc::gst
