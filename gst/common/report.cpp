// SPDX-License-Identifier: LGPL-2.1-or-later
#include "common/report.h"

#include "common/ref.h"

GST_DEBUG_CATEGORY(cudaipc_debug);

namespace cudaipc::gst {
namespace {

std::pair<GQuark, int> classify(Errc code) {
  switch (code) {
    case Errc::invalid:
      return {GST_RESOURCE_ERROR, GST_RESOURCE_ERROR_SETTINGS};
    case Errc::address:
      return {GST_RESOURCE_ERROR, GST_RESOURCE_ERROR_OPEN_READ_WRITE};
    case Errc::permission:
    case Errc::refused:
      return {GST_RESOURCE_ERROR, GST_RESOURCE_ERROR_NOT_AUTHORIZED};
    case Errc::timeout:
    case Errc::no_gpu:
      return {GST_RESOURCE_ERROR, GST_RESOURCE_ERROR_NOT_FOUND};
    case Errc::protocol:
      return {GST_RESOURCE_ERROR, GST_RESOURCE_ERROR_READ};
    case Errc::no_memory:
      return {GST_RESOURCE_ERROR, GST_RESOURCE_ERROR_NO_SPACE_LEFT};
    case Errc::limit:
    case Errc::format:
      return {GST_STREAM_ERROR, GST_STREAM_ERROR_FORMAT};
    case Errc::gpu:
    case Errc::system:
      break;
  }
  return {GST_RESOURCE_ERROR, GST_RESOURCE_ERROR_FAILED};
}

void post(GstElement* element, GstMessageType type, const Error& error) {
  char* address = nullptr;
  g_object_get(element, "address", &address, nullptr);
  const std::string debug =
      cat("cudaipc " CUDAIPC_VERSION " at ", quote(take_string(address)),
          type == GST_MESSAGE_ERROR ? cat(", error of kind ", name_of(error.code())) : "",
          "; GST_DEBUG=cudaipc*:5 shows what led to it");
  const auto [domain, number] = classify(error.code());
  const Origin& origin = error.origin();
  gst_element_message_full(element, type, domain, number, g_strdup(printable(error.what()).c_str()),
                           g_strdup(debug.c_str()), origin.file, origin.function, origin.line);
}

}  // namespace

// The ceiling is the highest level of any category, which GStreamer's own macros look at first.
Log log_for(GstElement* element, GstDebugCategory* category) {
  return {reinterpret_cast<const int*>(&_gst_debug_min),
          [category, name = take_string(gst_element_get_name(element))](
              LogLevel level, const Origin& origin, const std::string& text) {
            gst_debug_log(category, static_cast<GstDebugLevel>(level), origin.file, origin.function,
                          origin.line, nullptr, "<%s> %s", name.c_str(), text.c_str());
          }};
}

void post_error(GstElement* element, const std::exception& error, Origin caught) {
  if (element)
    post(element, GST_MESSAGE_ERROR, Error::from(error, caught));
  else
    GST_ERROR("%s", error.what());
}

void post_warning(GstElement* element, const std::string& text, Origin origin) {
  post(element, GST_MESSAGE_WARNING, Error({Errc::system, origin}, text));
}

}  // namespace cudaipc::gst
