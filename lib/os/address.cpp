// SPDX-License-Identifier: LGPL-2.1-or-later
#include "os/address.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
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

Address::Address(std::string text) : text_(std::move(text)) {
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
