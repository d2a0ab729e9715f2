// SPDX-License-Identifier: LGPL-2.1-or-later
#include "os/socket_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <filesystem>

#include "os/socket.h"

namespace cudaipc {
namespace {

[[noreturn]] void fail(const Address& address, int number) {
  const std::string start = cat("cannot listen on ", quote(address.text()), ": ");
  if (number == EADDRINUSE) {
    throw Error(Errc::address, start,
                "the address is in use by another producer; stop it or choose another address");
  }
  if (number == ENOENT) {
    throw Error(Errc::address, start, "the directory ", quote(address.directory()),
                " does not exist; create it first");
  }
  if (number == EACCES || number == EPERM) {
    throw Error(Errc::permission, start, "no permission; ", address.describe_access(),
                "; use a directory that this user may write to");
  }
  throw Error(Errc::address, start, describe_errno(number));
}

void remove_stale_socket(const Address& address) {
  struct stat status {};
  if (lstat(address.text().c_str(), &status) < 0)
    return;
  if (!S_ISSOCK(status.st_mode)) {
    throw Error(Errc::address, "cannot listen on ", quote(address.text()),
                ": it exists and is not a socket; move it away or choose another address");
  }
  // The lock says nothing about a server that is not ours, so ask the socket too.
  const Fd probe = make_socket();
  if (connect(probe.get(), address.raw(), address.raw_size()) == 0)
    fail(address, EADDRINUSE);
  if (errno != ECONNREFUSED && errno != ENOENT)
    fail(address, errno == EACCES ? EACCES : EADDRINUSE);
  if (unlink(address.text().c_str()) < 0 && errno != ENOENT)
    fail(address, errno);
}

std::string absolute(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::absolute(path, ignored);
}

bool is_named(const Fd& file, const std::string& path) {
  struct stat held {};
  struct stat named {};
  return file && fstat(file.get(), &held) == 0 && lstat(path.c_str(), &named) == 0 &&
         named.st_dev == held.st_dev && named.st_ino == held.st_ino;
}

}  // namespace

void SocketFile::OwnedPath::adopt(const std::string& path) {
  struct stat status {};
  // A lock file with content is somebody's data that happens to have the name.
  if (lstat(path.c_str(), &status) < 0 || (S_ISREG(status.st_mode) && status.st_size > 0))
    return;
  path_ = absolute(path);
  device_ = status.st_dev;
  inode_ = status.st_ino;
}

bool SocketFile::OwnedPath::is_ours() const {
  struct stat status {};
  return lstat(path_.c_str(), &status) == 0 && status.st_dev == device_ && status.st_ino == inode_;
}

SocketFile::OwnedPath::~OwnedPath() {
  if (is_ours())
    unlink(path_.c_str());
}

SocketFile::SocketFile(Address address, mode_t mode, bool lets_all_connect)
    : address_(std::move(address)),
      absolute_path_(absolute(address_.text())),
      mode_(mode),
      socket_mode_(lets_all_connect ? 0666 : mode) {
  listen_at(address_);
}

void SocketFile::restore() {
  listen_at(absolute(address_.text()) == absolute_path_ ? address_ : Address(absolute_path_));
}

void SocketFile::listen_at(const Address& address) {
  Fd socket = make_socket();
  if (!address.is_abstract()) {
    lock(address);
    remove_stale_socket(address);
    // bind() gives the file this mode less the umask, so it is never wider than asked.
    fchmod(socket.get(), socket_mode_);
  }
  if (bind(socket.get(), address.raw(), address.raw_size()) < 0 ||
      listen(socket.get(), SOMAXCONN) < 0)
    fail(address, errno);
  socket_ = std::move(socket);
  if (!address.is_abstract()) {
    socket_path_.adopt(address.text());
    if (chmod(address.text().c_str(), socket_mode_) < 0)
      fail(address, errno);
  }
}

void SocketFile::lock(const Address& address) {
  const std::string path = address.text() + ".lock";
  // The previous owner may unlink the file between our open and our lock. Then we hold a lock
  // that nobody else can see, and start again.
  while (!is_named(lock_, path)) {
    // NFS gives an exclusive lock only to a descriptor that may write.
    constexpr int flags = O_CREAT | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK;
    const mode_t mode = (mode_ & 0066U) | 0600U;
    Fd file(open(path.c_str(), O_RDWR | flags, mode));
    // Another user's umask may have left us only the right to read it.
    if (!file && errno == EACCES)
      file = Fd(open(path.c_str(), O_RDONLY | flags, mode));
    if (!file)
      fail(address, errno);
    if (flock(file.get(), LOCK_EX | LOCK_NB) < 0)
      fail(address, errno == EWOULDBLOCK ? EADDRINUSE : errno);
    lock_ = std::move(file);
  }
  lock_path_.adopt(path);
}

}  // namespace cudaipc
