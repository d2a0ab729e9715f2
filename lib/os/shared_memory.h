// SPDX-License-Identifier: LGPL-2.1-or-later
// Memory that one process writes and its peers read, passed as a sealed memfd.
#pragma once

#include <cstdint>

#include "os/fd.h"

namespace cudaipc {

class Mapping {
 public:
  // Maps a new memfd, and seals it so that this stays its only writable mapping.
  static Mapping of_own(const Fd& memfd, uint64_t size);
  // Maps all of a peer's memfd for reading. Throws Errc::protocol if reading it could crash us.
  static Mapping of_peer(const Fd& memfd);

  Mapping(Mapping&& other) noexcept
      : data_(std::exchange(other.data_, nullptr)), size_(other.size_) {}
  ~Mapping();

  uint64_t size() const { return size_; }
  bool contains(uint64_t offset, uint64_t size) const {
    return offset <= size_ && size <= size_ - offset;
  }
  uint8_t* at(uint64_t offset) const { return static_cast<uint8_t*>(data_) + offset; }
  // Takes the page faults now, which would otherwise come one by one on the frames' path.
  void touch() const;

 private:
  Mapping(const Fd& memfd, uint64_t size, int protection);

  void* data_;
  uint64_t size_;
};

// A memfd is a file, so `ulimit -f` applies to it.
uint64_t largest_memfd();

// It takes no memory yet. `size` must not exceed largest_memfd(), or the process gets SIGXFSZ.
Fd make_memfd(const char* name, uint64_t size);

// Takes the memory for a part of it. Without this, a lack of memory would show as SIGBUS.
void reserve(const Fd& memfd, uint64_t offset, uint64_t size);

}  // namespace cudaipc
