// SPDX-License-Identifier: LGPL-2.1-or-later
// A quick way to GStreamer's text for a structure, and back, when its fields are only numbers,
// booleans and single words. Most metas are like that, and they cross on every frame, where
// GStreamer's own serialiser and parser would be most of the link's latency.
#pragma once

#include <gst/gst.h>

#include <optional>
#include <string>
#include <string_view>

namespace cudaipc::gst {

// Nothing, if it is not plain.
std::optional<std::string> plain_text(const GstStructure* structure);

// Empty, unless the text starts as a plain structure's does.
std::string_view plain_name(std::string_view text);

// False if the text is not plain. It may have set some of the fields by then.
bool set_plain_fields(GstStructure* target, std::string_view text);

}  // namespace cudaipc::gst
