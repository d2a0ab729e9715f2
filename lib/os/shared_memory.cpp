// SPDX-License-Identifier: LGPL-2.1-or-later
#include "os/shared_memory.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/vfs.h>

namespace cudaipc {

Mapping::Mapping(const Fd& memfd, uint64_t size, int protection)
    : data_(mmap(nullptr, size, protection, MAP_SHARED | MAP_NORESERVE, memfd.get(), 0)),
      size_(size) {
  if (data_ == MAP_FAILED)
    throw_errno("map shared host memory");
}

Mapping::~Mapping() {
  if (data_)
    munmap(data_, size_);
}

Mapping Mapping::of_own(const Fd& memfd, uint64_t size) {
  Mapping mapping(memfd, size, PROT_READ | PROT_WRITE);
  // Kernels before 5.1 lack this seal.
  fcntl(memfd.get(), F_ADD_SEALS, F_SEAL_FUTURE_WRITE);
  if (fcntl(memfd.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) < 0)
    throw_errno("seal shared host memory");
  return mapping;
}

// Reading a file that its owner can shrink, or that has holes it cannot fill, ends in SIGBUS.
Mapping Mapping::of_peer(const Fd& memfd) {
  const int seals = fcntl(memfd.get(), F_GET_SEALS);
  struct stat status {};
  struct statfs system {};
  if (seals < 0 || !(seals & F_SEAL_SHRINK) || fstat(memfd.get(), &status) < 0 ||
      fstatfs(memfd.get(), &system) < 0 || system.f_type == HUGETLBFS_MAGIC || status.st_size == 0)
    throw Error(Errc::protocol, "host memory that is not a sealed memfd");
  return {memfd, static_cast<uint64_t>(status.st_size), PROT_READ};
}

void Mapping::touch() const {
  const auto page = static_cast<uint64_t>(getpagesize());
  for (uint64_t offset = 0; offset < size_; offset += page)
    [[maybe_unused]] const uint8_t byte = *static_cast<const volatile uint8_t*>(at(offset));
}

uint64_t largest_memfd() {
  rlimit files{};
  getrlimit(RLIMIT_FSIZE, &files);
  return files.rlim_cur;
}

Fd make_memfd(const char* name, uint64_t size) {
  Fd memfd(memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING));
  // A lack of descriptors, like one of memory, need not end a stream that has slots already.
  if (!memfd)
    throw Error(Errc::no_memory, "cannot create shared host memory: ", describe_errno(errno));
  if (ftruncate(memfd.get(), static_cast<off_t>(size)) < 0)
    throw_errno("size shared host memory");
  return memfd;
}

void reserve(const Fd& memfd, uint64_t offset, uint64_t size) {
  while (fallocate(memfd.get(), 0, static_cast<off_t>(offset), static_cast<off_t>(size)) < 0) {
    if (errno == EOPNOTSUPP)
      break;
    if (errno != EINTR)
      throw_errno("allocate shared host memory");
  }
}

}  // namespace cudaipc
