// SPDX-License-Identifier: LGPL-2.1-or-later
// A file descriptor as a move-only value.
//
// A forked child gets a blank in its place. With a copy of a socket, a lock or a GPU pool, the
// child would hide this process's death from its peers, and keep its address and its GPU memory.
#pragma once

#include <unistd.h>

#include <memory>
#include <utility>

#include "os/error.h"

namespace cudaipc {

class Fd {
 public:
  Fd() = default;
  explicit Fd(int fd);
  Fd(Fd&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  // Not by value: in a template, clang 14 never destroys the parameter of `fd = {}`.
  Fd& operator=(Fd&& other) noexcept {
    Fd taken(std::move(other));
    std::swap(fd_, taken.fd_);
    return *this;
  }
  ~Fd() {
    if (fd_ >= 0)
      close_owned();
  }

  // Takes the result of a system call that makes a descriptor, or throws for its errno.
  static Fd checked(int result, const char* action, Origin origin = Origin::here()) {
    if (result < 0)
      throw_errno(action, origin);
    return Fd(result);
  }

  int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }

 private:
  void close_owned() const;

  int fd_ = -1;
};

// For a descriptor that is still to be sent, and must stay open whatever becomes of its owner.
using SharedFd = std::shared_ptr<const Fd>;

// Whether the process could open this many more descriptors just now.
bool can_open_descriptors(size_t count);
// A link opens up to eight on its way to the first frame. Meanwhile GStreamer's system clock may
// want two and GLib's signal watch one, and neither survives going without.
inline void require_descriptors_to_start() {
  if (!can_open_descriptors(11))
    throw Error(Errc::system, "cannot start: ", describe_errno(EMFILE));
}
// Whether it is one of the process's last descriptors, which are left for new pools: the consumers
// that are in depend on those.
bool takes_from_the_reserve(const Fd& newest);

}  // namespace cudaipc
