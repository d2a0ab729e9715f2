// SPDX-License-Identifier: LGPL-2.1-or-later
#include "camera_list.h"

#include "os/address.h"
#include "pipeline.h"

namespace cudaipc::command {
namespace {

using gst::take_string;

std::string trimmed(std::string_view text) {
  const size_t first = text.find_first_not_of(" \t\r\n");
  if (first == std::string_view::npos)
    return {};
  text = text.substr(first, text.find_last_not_of(" \t\r\n") + 1 - first);
  const bool is_quoted =
      text.size() > 1 && text.front() == text.back() && (text[0] == '"' || text[0] == '\'');
  return std::string(is_quoted ? text.substr(1, text.size() - 2) : text);
}

void check_name(const std::string& name) {
  if (name.empty() || name.find_first_of(":@") != std::string::npos)
    throw Error(Errc::invalid, "it has no name; write NAME=URI");
  if (name.find('/') != std::string::npos || name.starts_with('.') || name.ends_with(".lock") ||
      name == encoded_directory || printable(name) != name) {
    throw Error(Errc::invalid, quote(name), " cannot be a name, which is UTF-8 with no slash, ",
                "does not start with a dot or end in .lock, and is not 'encoded'");
  }
}

// People paste a password as it is, with any of @ / ? # and % in it.
std::string with_escaped_password(const std::string& uri) {
  const size_t start = uri.find("://") + 3;
  const size_t colon = uri.find(':', start);
  const size_t path = std::min(uri.find('/', start), uri.size());
  const size_t after_port = uri.find_first_not_of("0123456789", colon + 1);
  if (colon > path || uri[start] == '[' || after_port >= path || uri[after_port] == '?')
    return uri;
  const size_t at = uri.rfind('@', path) < path ? uri.rfind('@', path) : uri.find('@', path);
  if (at == std::string::npos || at < colon)
    return uri;
  const std::string typed = uri.substr(colon + 1, at - colon - 1);
  const Ref<char> plain(g_uri_unescape_string(typed.c_str(), nullptr));
  return uri.substr(0, colon + 1) +
         take_string(g_uri_escape_string(plain ? plain.get() : typed.c_str(), nullptr, FALSE)) +
         uri.substr(at);
}

std::string uri_for(const std::string& given) {
  if (given.find("://") == std::string::npos || !gst_uri_is_valid(given.c_str())) {
    const std::string path = given.starts_with("~/") ? g_get_home_dir() + given.substr(1) : given;
    if (!g_file_test(path.c_str(), G_FILE_TEST_EXISTS))
      throw Error(Errc::invalid,
                  "what follows '=' is no URI, such as rtsp://host/path, and no file that exists");
    return take_string(gst_filename_to_uri(path.c_str(), nullptr));
  }
  const std::string scheme = take_string(gst_uri_get_protocol(given.c_str()));
  if (!gst_uri_protocol_is_supported(GST_URI_SRC, scheme.c_str()))
    throw Error(Errc::invalid, "GStreamer has no source for ", quote(scheme),
                "; check the spelling, or install its plugin");
  const std::string uri = with_escaped_password(scheme + given.substr(scheme.size()));
  return take_string(g_uri_escape_string(
      uri.c_str(),
      G_URI_RESERVED_CHARS_GENERIC_DELIMITERS G_URI_RESERVED_CHARS_SUBCOMPONENT_DELIMITERS "%",
      FALSE));
}

}  // namespace

void CameraList::add(const std::string& directory, std::string_view entry) {
  const size_t equals = entry.find('=');
  const std::string name = equals == std::string_view::npos ? "" : trimmed(entry.substr(0, equals));
  check_name(name);
  std::ignore = Address(cat(directory, '/', encoded_directory, '/', name));
  if (!uris.emplace(name, uri_for(trimmed(entry.substr(equals + 1)))).second)
    throw Error(Errc::invalid, "an earlier camera has the name ", quote(name));
}

std::vector<std::string> CameraList::add_file(const std::string& directory,
                                              const std::string& file) {
  char* bytes = nullptr;
  gsize size = 0;
  GError* error = nullptr;
  if (!g_file_get_contents(file.c_str(), &bytes, &size, &error))
    throw Error(Errc::system, take_message(error));
  const Ref<char> owned(bytes);
  std::string_view text(bytes, size);
  if (text.find('\0') != std::string_view::npos)
    throw Error(Errc::format, quote(file), " is not UTF-8 text; save it as that");
  text.remove_prefix(text.starts_with("\xef\xbb\xbf") ? 3 : 0);

  std::vector<std::string> faults;
  for (size_t number = 1; !text.empty(); ++number) {
    const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
    text.remove_prefix(line.size());
    text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<size_t>(text.size(), 1));
    const std::string entry = trimmed(line.substr(0, std::min(line.find(" #"), line.find("\t#"))));
    try {
      if (!entry.empty() && !entry.starts_with('#'))
        add(directory, entry);
    } catch (const Error& fault) {
      faults.push_back(cat("line ", number, " of ", quote(file), " is left out: ", fault.what()));
    }
  }
  return faults;
}

std::string without_uris(const std::string& text) {
  static GRegex* const uri = g_regex_new(R"((?<!file)://\S+)", G_REGEX_RAW, {}, nullptr);
  return take_string(g_regex_replace_literal(uri, text.c_str(), -1, 0, "://...", {}, nullptr));
}

}  // namespace cudaipc::command
