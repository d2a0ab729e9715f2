// SPDX-License-Identifier: LGPL-2.1-or-later
// Caps and tags as GStreamer's own text, and back from a peer's.
#pragma once

#include <gst/gst.h>

#include <optional>
#include <string>

#include "common/ref.h"
#include "translate/omissions.h"

namespace cudaipc::gst {

// False if it holds a pointer or an object, which mean nothing in another process.
bool can_cross(const GValue* value);

// Nothing, if a field cannot cross.
std::optional<std::string> to_text(const GstStructure* structure);

// Leaves such fields out.
std::string to_text(const GstCaps* caps, Omissions& omissions);

// Null if the text is malformed, or names a type that this process lacks.
Ref<GstStructure> parse_structure(const std::string& text);
Ref<GstCaps> parse_caps(const std::string& text);

}  // namespace cudaipc::gst
