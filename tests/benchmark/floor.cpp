// SPDX-License-Identifier: LGPL-2.1-or-later
#include <fcntl.h>

#include <array>
#include <atomic>
#include <thread>

#include "benchmark/lane.h"
#include "os/clock.h"
#include "os/poller.h"
#include "os/shared_memory.h"
#include "os/socket.h"
#include "os/socket_file.h"

namespace cudaipc::test {
namespace {

constexpr size_t frame_size = size_t{2048} * 1620;

using Message = std::array<uint8_t, 180>;

// The least that a ring can be: a count of the frames, in memory that both processes map.
using Count = std::atomic<uint64_t>;

class FloorSender : public Lane {
 public:
  FloorSender(const Address& address, size_t readers, bool writes, bool by_memory)
      : listener_(address, 0600),
        readers_(readers),
        frame_(writes ? Machine::get().device().allocate(frame_size) : nullptr) {
    if (by_memory) {
      memfd_ = make_memfd("floor", sizeof(Count));
      memory_.emplace(Mapping::of_own(memfd_, sizeof(Count)));
    }
  }

  void prepare() override {
    while (sockets_.size() < readers_) {
      Fd socket{accept(listener_.fd(), nullptr, nullptr)};
      if (socket && memfd_)
        send_packet(socket.get(), Message{}, {}, memfd_.get());
      if (socket)
        sockets_.push_back(std::move(socket));
    }
    if (frame_)
      write_pixels(frame_.get(), frame_size);
  }

  void send() override {
    timed([this] {
      if (memory_) {
        ++*reinterpret_cast<Count*>(memory_->at(0));
        return;
      }
      for (const Fd& socket : sockets_)
        send_packet(socket.get(), Message{}, {}, -1);
    });
  }

 private:
  SocketFile listener_;
  size_t readers_;
  std::shared_ptr<uint8_t> frame_;
  Fd memfd_;
  std::optional<Mapping> memory_;
  std::vector<Fd> sockets_;
};

class MemoryReader : public Lane {
 public:
  explicit MemoryReader(const Address& address) {
    std::string absence;
    socket_ = try_connect(address, absence);
    thread_ = std::jthread([this](const std::stop_token& stop) {
      std::array<pollfd, 1> input{{{socket_.get(), POLLIN, 0}}};
      wait_for(input, never);
      Inbox inbox;
      const Fd& memfd = inbox.read(socket_.get()).front().fd;
      if (!memfd)
        return;
      const Mapping memory = Mapping::of_peer(memfd);
      const auto& count = *reinterpret_cast<const Count*>(memory.at(0));
      for (uint64_t seen = 0; !stop.stop_requested();) {
        for (; seen < count; ++seen)
          record([now = monotonic_ns()](Log& log) { log.times.push_back(now); });
      }
    });
  }
  ~MemoryReader() override { shutdown(socket_.get(), SHUT_RDWR); }

 private:
  Fd socket_;
  std::jthread thread_;
};

class SocketReader : public Lane {
 public:
  SocketReader(const Address& address, bool polls) {
    std::string absence;
    socket_ = try_connect(address, absence);
    if (!polls)
      fcntl(socket_.get(), F_SETFL, 0);
    thread_ = std::jthread([this] {
      Message message;
      for (ssize_t size = 1; size != 0;) {
        size = recv(socket_.get(), message.data(), message.size(), 0);
        if (size > 0)
          record([now = monotonic_ns()](Log& log) { log.times.push_back(now); });
        else if (size < 0 && errno != EAGAIN)
          return;
      }
    });
  }
  ~SocketReader() override { shutdown(socket_.get(), SHUT_RDWR); }

 private:
  Fd socket_;
  std::jthread thread_;
};

}  // namespace

std::unique_ptr<Lane> floor_lane(const Settings& settings) {
  const Address address(settings.at("floor"));
  const bool by_memory = number_in(settings, "memory") != 0;
  if (const int readers = number_in(settings, "readers")) {
    return std::make_unique<FloorSender>(address, readers, number_in(settings, "write") != 0,
                                         by_memory);
  }
  if (by_memory)
    return std::make_unique<MemoryReader>(address);
  return std::make_unique<SocketReader>(address, number_in(settings, "polls") != 0);
}

}  // namespace cudaipc::test
