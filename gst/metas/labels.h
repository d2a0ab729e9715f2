// SPDX-License-Identifier: LGPL-2.1-or-later
// Labels, which GStreamer's metas keep as quarks.
#pragma once

#include <glib.h>

#include <string>

namespace cudaipc::gst {

std::string label_of(GQuark quark);

// A quark is never freed, so a process makes only so many for its peers. Later ones are "unknown".
GQuark quark_of(const std::string& label);
// How many labels this thread has been given "unknown" for.
size_t labels_refused();

}  // namespace cudaipc::gst
