// SPDX-License-Identifier: LGPL-2.1-or-later
#include "os/address.h"

#include <sys/stat.h>
#include <unistd.h>

#include <strings.h>
#include <algorithm>
#include <charconv>
#include <cstddef>
#include <filesystem>
#include <vector>

#include "os/error.h"

namespace cudaipc {
namespace {

std::string parent_of(const std::string& path) {
  const size_t slash = path.rfind('/');
  return slash == std::string::npos ? "." : path.substr(0, std::max<size_t>(slash, 1));
}

// `rest` follows the scheme.
std::string address_in_uri(std::string_view rest, const std::string& uri) {
  std::string address = rest.empty() ? default_address : "";
  bool is_valid = rest.find_first_of("?#") == rest.npos;
  for (size_t at = 0; at < rest.size() && is_valid; ++at) {
    auto byte = static_cast<uint8_t>(rest[at]);
    if (byte == '%') {
      const std::string_view digits = rest.substr(at + 1, 2);
      is_valid = digits.size() == 2 &&
                 std::from_chars(digits.begin(), digits.end(), byte, 16).ptr == digits.end() &&
                 byte != 0;
      at += 2;
    }
    address += static_cast<char>(byte);
  }
  if (!is_valid || address.find_first_of("/@~") != 0) {
    throw Error(Errc::address, "the address ", quote(uri),
                " is not like cudaipc:///absolute/path or cudaipc://@name, with any ?, # or % "
                "percent-encoded");
  }
  return address;
}

std::string own_ids() {
  std::vector<gid_t> groups(static_cast<size_t>(std::max(getgroups(0, nullptr), 0)));
  groups.resize(
      static_cast<size_t>(std::max(getgroups(static_cast<int>(groups.size()), groups.data()), 0)));
  std::string text = cat("uid ", geteuid(), ", gid ", getegid(), ", groups");
  for (const gid_t group : groups)
    text += cat(' ', group);
  return groups.empty() ? text + " none" : text;
}

}  // namespace

std::string plain_address(std::string_view text) {
  constexpr std::string_view blanks = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(blanks), text.size()));
  text.remove_suffix(text.size() - (text.find_last_not_of(blanks) + 1));
  const std::string given(text);
  const auto take_scheme = [&](std::string_view scheme) {
    if (strncasecmp(given.c_str(), scheme.data(), scheme.size()) != 0)
      return false;
    text.remove_prefix(scheme.size() + (text.substr(scheme.size()).starts_with("//") ? 2 : 0));
    return true;
  };

  std::string address(text);
  if (take_scheme("cudaipc:"))
    address = address_in_uri(text, given);
  else if (take_scheme("unix:"))
    address = text;
  else if (const size_t colon = text.find("://"); colon < text.find_first_of("/@"))
    throw Error(Errc::address, "the address ", quote(given),
                " is a URI of another kind; give a socket path or @name");
  if (address.starts_with('~')) {
    const char* home = secure_getenv("HOME");
    if (!home || !(address == "~" || address.starts_with("~/")))
      throw Error(Errc::address, "the address ", quote(given),
                  " names a home directory that is not $HOME; write the whole path");
    address.replace(0, 1, home);
  }
  while (address.size() > 1 && address.ends_with('/') && !address.starts_with('@'))
    address.pop_back();
  return address;
}

Address::Address(std::string_view text) : text_(plain_address(text)) {
  if (text_.empty() || text_ == "@")
    throw Error(Errc::address, "the address is empty; give a socket path or @name");
  constexpr size_t longest = sizeof raw_.sun_path - 1;
  if (text_.size() > longest) {
    throw Error(Errc::address, "the address ", quote(text_), " is too long: ", text_.size(),
                " bytes, and the kernel allows ", longest, "; use a shorter path");
  }
  raw_.sun_family = AF_UNIX;
  text_.copy(raw_.sun_path, longest);
  if (is_abstract())
    raw_.sun_path[0] = '\0';
  raw_size_ = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + text_.size());
}

std::string Address::absolute() const {
  std::error_code failure;
  const std::string path = std::filesystem::absolute(text_, failure).lexically_normal();
  return failure || is_abstract() || text_.front() == '/' ? text_ : path;
}

std::string Address::directory() const {
  return parent_of(text_);
}

mode_t Address::directory_mode() const {
  struct stat status {};
  return !is_abstract() && stat(directory().c_str(), &status) == 0 ? status.st_mode : 0;
}

bool Address::is_anyones() const {
  constexpr mode_t shared = S_ISVTX | S_IWOTH;
  return is_abstract() || (directory_mode() & shared) == shared;
}

std::string Address::describe_access() const {
  std::string path = text_;
  struct stat status {};
  while (stat(path.c_str(), &status) < 0) {
    if (path == parent_of(path))
      return cat("this process has ", own_ids());
    path = parent_of(path);
  }
  return cat(quote(path), " has owner ", status.st_uid, ", group ", status.st_gid, " and mode 0",
             std::oct, status.st_mode & 07777U, ", and this process has ", own_ids());
}

}  // namespace cudaipc
