// SPDX-License-Identifier: LGPL-2.1-or-later
// A listening socket, and the ownership of its path.
#pragma once

#include <sys/types.h>

#include <string>

#include "os/address.h"
#include "os/fd.h"

namespace cudaipc {

// Whoever holds the lock on "<path>.lock" owns the path. The kernel drops the lock when its holder
// dies, so a stale socket file is reclaimed, and of two racing producers one wins.
class SocketFile {
 public:
  // With `lets_all_connect`, the socket alone is open to everyone, and the caller checks the peers.
  SocketFile(Address address, mode_t mode, bool lets_all_connect = false);

  int fd() const { return socket_.get(); }

  // Whether consumers can still find the socket. Somebody may have removed its file.
  bool is_reachable() const { return address_.is_abstract() || socket_path_.is_ours(); }
  // Listens at the address again, with another descriptor. Throws as the constructor does.
  void restore();

 private:
  // Removes a file that we made, unless something else has taken its name since.
  class OwnedPath {
   public:
    OwnedPath() = default;
    OwnedPath(const OwnedPath&) = delete;
    ~OwnedPath();
    void adopt(const std::string& path);
    bool is_ours() const;

   private:
    std::string path_;
    dev_t device_ = 0;
    ino_t inode_ = 0;
  };

  void listen_at(const Address& address);
  void lock(const Address& address);

  const Address address_;
  const std::string absolute_path_;  // The process may change its directory.
  const mode_t mode_;
  const mode_t socket_mode_;

  // Destroyed from the bottom up: the names go while the lock is still held.
  Fd lock_;
  OwnedPath lock_path_;
  Fd socket_;
  OwnedPath socket_path_;
};

}  // namespace cudaipc
