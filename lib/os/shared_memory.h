// SPDX-License-Identifier: LGPL-2.1-or-later
// Memory that one process writes and its peers read, passed as a sealed memfd.
#pragma once

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <cstdint>

#include "os/fd.h"

namespace cudaipc {

class Mapping {
 public:
  // Maps a new memfd, and seals it so that this stays its only writable mapping.
  static Mapping of_own(const Fd& memfd, uint64_t size) {
    Mapping mapping(memfd, size, PROT_READ | PROT_WRITE);
    // Kernels before 5.1 lack this seal.
    fcntl(memfd.get(), F_ADD_SEALS, F_SEAL_FUTURE_WRITE);
    if (fcntl(memfd.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) < 0)
      throw_errno("seal shared host memory");
    return mapping;
  }

  // Maps all of a peer's memfd for reading. Throws Errc::protocol if reading it could crash us.
  // Reading a file that its owner can shrink, or that has holes it cannot fill, ends in SIGBUS.
  static Mapping of_peer(const Fd& memfd) {
    const int seals = fcntl(memfd.get(), F_GET_SEALS);
    struct stat status {};
    struct statfs system {};
    if (seals < 0 || !(seals & F_SEAL_SHRINK) || fstat(memfd.get(), &status) < 0 ||
        fstatfs(memfd.get(), &system) < 0 || system.f_type == HUGETLBFS_MAGIC ||
        status.st_size == 0)
      throw Error(Errc::protocol, "host memory that is not a sealed memfd");
    return {memfd, static_cast<uint64_t>(status.st_size), PROT_READ};
  }

  Mapping(Mapping&& other) noexcept
      : data_(std::exchange(other.data_, nullptr)), size_(other.size_) {}
  ~Mapping() {
    if (data_)
      munmap(data_, size_);
  }

  uint64_t size() const { return size_; }
  bool contains(uint64_t offset, uint64_t size) const {
    return offset <= size_ && size <= size_ - offset;
  }
  uint8_t* at(uint64_t offset) const { return static_cast<uint8_t*>(data_) + offset; }
  // Takes the page faults now, which would otherwise come one by one on the frames' path.
  void touch() const {
    const auto page = static_cast<uint64_t>(getpagesize());
    for (uint64_t offset = 0; offset < size_; offset += page)
      [[maybe_unused]] const uint8_t byte = *static_cast<const volatile uint8_t*>(at(offset));
  }

 private:
  Mapping(const Fd& memfd, uint64_t size, int protection)
      : data_(mmap(nullptr, size, protection, MAP_SHARED | MAP_NORESERVE, memfd.get(), 0)),
        size_(size) {
    if (data_ == MAP_FAILED)
      throw_errno("map shared host memory");
  }

  void* data_;
  uint64_t size_;
};

// A memfd is a file, so `ulimit -f` applies to it.
inline uint64_t largest_memfd() {
  rlimit files{};
  getrlimit(RLIMIT_FSIZE, &files);
  return files.rlim_cur;
}

// It takes no memory yet. `size` must not exceed largest_memfd(), or the process gets SIGXFSZ.
inline Fd make_memfd(const char* name, uint64_t size) {
  Fd memfd(memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING));
  // A lack of descriptors, like one of memory, need not end a stream that has slots already.
  if (!memfd)
    throw Error(Errc::no_memory, "cannot create shared host memory: ", describe_errno(errno));
  if (ftruncate(memfd.get(), static_cast<off_t>(size)) < 0)
    throw_errno("size shared host memory");
  return memfd;
}

// Takes the memory for a part of it. Without this, a lack of memory would show as SIGBUS.
inline void reserve(const Fd& memfd, uint64_t offset, uint64_t size) {
  while (fallocate(memfd.get(), 0, static_cast<off_t>(offset), static_cast<off_t>(size)) < 0) {
    if (errno == EOPNOTSUPP)
      break;
    if (errno != EINTR)
      throw_errno("allocate shared host memory");
  }
}

}  // namespace cudaipc
