// SPDX-License-Identifier: LGPL-2.1-or-later
// GStreamer's structures and caps as text, and back from a peer's text.
#pragma once

#include <gst/gst.h>

#include <optional>
#include <string>

#include "common/ref.h"
#include "stream/omissions.h"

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
// The same into an empty structure, which keeps its name.
bool parse_fields(GstStructure* target, std::string_view text);

}  // namespace cudaipc::gst
