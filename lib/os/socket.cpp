// SPDX-License-Identifier: LGPL-2.1-or-later
#include "os/socket.h"

#include <sys/stat.h>

#include <cstring>

namespace cudaipc {
namespace {

std::string why_absent(const Address& address, int number) {
  struct stat status {};
  if (number == EAGAIN)
    return "the producer does not accept connections";
  if (address.is_abstract())
    return "nothing listens there, and an abstract socket does not cross network namespaces";
  if (stat(address.directory().c_str(), &status) < 0)
    return cat("the directory ", quote(address.directory()), " does not exist");
  if (stat(address.text().c_str(), &status) < 0)
    return "there is no socket file";
  if (!S_ISSOCK(status.st_mode))
    throw Error(Errc::address, quote(address.text()), " is not a socket; check the address");
  return "nothing listens on the socket file";
}

}  // namespace

[[gnu::hot]] std::optional<Packet> receive_packet(int socket, PacketBuffer& buffer) {
  iovec bytes{buffer.data(), buffer.size()};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  // With room for exactly one descriptor. The kernel closes any more, and says that it has.
  msghdr header{.msg_iov = &bytes,
                .msg_iovlen = 1,
                .msg_control = control.data(),
                .msg_controllen = CMSG_LEN(sizeof(int))};
  ssize_t size = 0;
  // A peer that closed with unread input fails one call with ECONNRESET. What it had sent, its
  // end of stream included, can still be read after that.
  do {
    size = recvmsg(socket, &header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
  } while (size < 0 && (errno == ECONNRESET || errno == EINTR));
  if (size < 0 && errno != EAGAIN)
    throw_errno("read from the socket");
  if (size < 0)
    return std::nullopt;

  int fd = -1;
  if (const cmsghdr* item = CMSG_FIRSTHDR(&header);
      item && item->cmsg_type == SCM_RIGHTS && item->cmsg_len > CMSG_LEN(0))
    std::memcpy(&fd, CMSG_DATA(item), sizeof fd);
  Packet packet{std::span(buffer).first(static_cast<size_t>(size)), Fd(fd)};
  if (header.msg_flags & MSG_TRUNC)
    throw Error(Errc::protocol, "an oversized packet");
  if ((header.msg_flags & MSG_CTRUNC) && packet.fd)
    throw Error(Errc::protocol, "a stray file descriptor");
  if (header.msg_flags & MSG_CTRUNC)
    throw Error(Errc::system, "cannot receive shared memory: ", describe_errno(EMFILE));
  return packet;
}

[[gnu::hot]] Sent send_packet(int socket, std::span<const uint8_t> head,
                              std::span<const uint8_t> body, int fd) {
  std::array<iovec, 2> parts{{{const_cast<uint8_t*>(head.data()), head.size()},
                              {const_cast<uint8_t*>(body.data()), body.size()}}};
  msghdr header{};
  header.msg_iov = parts.data();
  header.msg_iovlen = parts.size();
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof fd)> control{};
  if (fd >= 0) {
    header.msg_control = control.data();
    header.msg_controllen = control.size();
    cmsghdr* item = CMSG_FIRSTHDR(&header);
    item->cmsg_level = SOL_SOCKET;
    item->cmsg_type = SCM_RIGHTS;
    item->cmsg_len = CMSG_LEN(sizeof fd);
    std::memcpy(CMSG_DATA(item), &fd, sizeof fd);
  }
  if (sendmsg(socket, &header, MSG_DONTWAIT | MSG_NOSIGNAL) >= 0)
    return Sent::yes;
  if (errno == EAGAIN)
    return Sent::full;
  if (errno == EPIPE || errno == ECONNRESET || errno == ENOTCONN)
    return Sent::peer_closed;
  throw_errno("write to the socket");
}

Fd make_socket() {
  return Fd::checked(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0),
                     "create a socket");
}

Fd try_connect(const Address& address, std::string& absence) {
  Fd socket = make_socket();
  if (connect(socket.get(), address.raw(), address.raw_size()) == 0)
    return socket;

  const int number = errno;
  const std::string where = quote(address.text());
  switch (number) {
    case ENOENT:
    case ECONNREFUSED:
    case EAGAIN:
      absence = why_absent(address, number);
      return {};
    case EACCES:
    case EPERM:
      throw Error(Errc::permission, "no permission to connect to ", where, ": ",
                  address.describe_access(),
                  "; add this user to the producer's allowed-uids, or share the group of a setgid "
                  "directory");
    case EPROTOTYPE:
      throw Error(Errc::address, where,
                  " is a stream socket, so the producer is probably nvcodec's cudaipcsink, which "
                  "speaks another protocol; start the producer with GST_TRACERS=cudaipc, or use "
                  "cudapoolsink there");
    default:
      throw Error(Errc::address, "cannot connect to ", where, ": ", describe_errno(number));
  }
}

uid_t peer_uid(int socket) {
  ucred credentials{};
  socklen_t size = sizeof credentials;
  if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &credentials, &size) < 0)
    throw_errno("read the peer's credentials");
  return credentials.uid;
}

}  // namespace cudaipc
