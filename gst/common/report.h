// SPDX-License-Identifier: LGPL-2.1-or-later
// Errors and warnings on the bus, and the debug log.
#pragma once

#include <gst/gst.h>

#include <string>

#include "os/error.h"
#include "os/log.h"

// Each element has a category of its own. This one is for what they share.
GST_DEBUG_CATEGORY_EXTERN(cudaipc_debug);
#define GST_CAT_DEFAULT cudaipc_debug

namespace cudaipc::gst {

// Writes to `category`, under the element's name. It may outlive the element.
Log log_for(GstElement* element, GstDebugCategory* category);

// The message names the place where the error was thrown. No lock of the element may be held.
void post_error(GstElement* element, const std::exception& error, Origin caught = Origin::here());
void post_warning(GstElement* element, const std::string& text, Origin origin = Origin::here());

// Runs the body of a GStreamer callback, which no exception may leave.
template <class Result, class Body>
Result guarded(GstElement* element, Result on_error, const Body& body,
               Origin origin = Origin::here()) noexcept {
  try {
    return body();
  } catch (const std::exception& error) {
    post_error(element, error, origin);
    return on_error;
  }
}

}  // namespace cudaipc::gst
