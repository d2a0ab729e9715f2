// SPDX-License-Identifier: LGPL-2.1-or-later
// Where a producer listens: a socket path, or "@name" for an abstract socket.
#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include <string>

namespace cudaipc {

inline constexpr const char* default_address = "/tmp/gst.cuda.ipc";

// The path or the @name that such a text stands for.
std::string plain_address(std::string_view text);

class Address {
 public:
  // Takes it as people write it: with ~, unix:, cudaipc:// or a last slash. Throws if it is empty,
  // longer than the kernel allows, or of another scheme.
  explicit Address(std::string_view text);

  const std::string& text() const { return text_; }
  bool is_abstract() const { return text_.front() == '@'; }
  const sockaddr* raw() const { return reinterpret_cast<const sockaddr*>(&raw_); }
  socklen_t raw_size() const { return raw_size_; }

  // The same address, for a process with another working directory.
  std::string absolute() const;

  // The directory that holds the socket file.
  std::string directory() const;
  // That directory's mode, or 0.
  mode_t directory_mode() const;
  // Whether any user could have been the first to listen there.
  bool is_anyones() const;

  // Owner, group and mode of the file, or of the nearest directory above it that we can see, and
  // our own ids: what a user needs to mend a permission error.
  std::string describe_access() const;

 private:
  std::string text_;
  sockaddr_un raw_{};
  socklen_t raw_size_ = 0;
};

}  // namespace cudaipc
