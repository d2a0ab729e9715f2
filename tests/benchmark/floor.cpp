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
struct Shared {
  std::atomic<uint64_t> count;
  ExportData slot;
};

class FloorSender : public Lane {
 public:
  FloorSender(const Address& address, const Settings& settings)
      : listener_(address, 0600), readers_(number_in(settings, "readers")) {
    Device& device = Machine::get().device();
    if (number_in(settings, "write"))
      frame_ = device.allocate(frame_size);
    if (number_in(settings, "memory")) {
      memfd_ = make_memfd("floor", sizeof(Shared));
      memory_.emplace(Mapping::of_own(memfd_, sizeof(Shared)));
    }
    if (memory_ && number_in(settings, "kernels")) {
      pool_ = device.create_pool({.slot_size = frame_size, .most_bytes = 16 * frame_size});
      const ExportedPool::Allocation slot = pool_->allocate(frame_size);
      slot_ = slot.data;
      shared().slot = slot.export_data;
    }
  }

  void prepare() override {
    while (sockets_.size() < readers_) {
      Fd socket{accept(listener_.fd(), nullptr, nullptr)};
      if (socket && memfd_)
        send_packet(socket.get(), Message{}, {}, memfd_.get());
      if (socket && pool_)
        send_packet(socket.get(), Message{}, {}, pool_->fd()->get());
      if (socket)
        sockets_.push_back(std::move(socket));
    }
    if (frame_)
      write_pixels(frame_.get(), frame_size);
  }

  void send() override {
    timed([this] {
      if (slot_) {
        launch_writer(slot_);
        finish_kernels();
      }
      if (memory_) {
        ++shared().count;
        return;
      }
      for (const Fd& socket : sockets_)
        send_packet(socket.get(), Message{}, {}, -1);
    });
  }

 private:
  Shared& shared() { return *reinterpret_cast<Shared*>(memory_->at(0)); }

  SocketFile listener_;
  size_t readers_;
  std::shared_ptr<uint8_t> frame_;
  Fd memfd_;
  std::optional<Mapping> memory_;
  std::unique_ptr<ExportedPool> pool_;
  Pointer slot_ = nullptr;
  std::vector<Fd> sockets_;
};

class MemoryReader : public Lane {
 public:
  MemoryReader(const Address& address, bool has_kernels) {
    std::string absence;
    socket_ = try_connect(address, absence);
    thread_ = std::jthread([=, this](const std::stop_token& stop) {
      if (const std::vector<Fd> fds = receive_fds(has_kernels ? 2 : 1); !fds.empty())
        read(stop, fds);
    });
  }
  ~MemoryReader() override { shutdown(socket_.get(), SHUT_RDWR); }

 private:
  // None if the socket closes first.
  std::vector<Fd> receive_fds(size_t count) {
    std::vector<Fd> fds;
    for (PacketBuffer buffer; fds.size() < count;) {
      std::array<pollfd, 1> input{{{socket_.get(), POLLIN, 0}}};
      wait_for(input, never);
      std::optional<Packet> packet = receive_packet(socket_.get(), buffer);
      if (packet && !packet->fd)
        return {};
      if (packet)
        fds.push_back(std::move(packet->fd));
    }
    return fds;
  }

  // `fds` are the shared memory's, and perhaps a pool's.
  void read(const std::stop_token& stop, const std::vector<Fd>& fds) {
    const Mapping memory = Mapping::of_peer(fds.front());
    const auto& shared = *reinterpret_cast<const Shared*>(memory.at(0));
    const auto pool = fds.size() > 1
                          ? Machine::get().device().import_pool(monotonic_ns(), {}, fds.back())
                          : nullptr;
    Pointer slot = pool ? pool->import(1, frame_size, shared.slot) : nullptr;
    for (uint64_t seen = 0; !stop.stop_requested();) {
      for (; seen < shared.count; ++seen) {
        if (slot)
          run_reader(slot);
        record([now = monotonic_ns()](Log& log) { log.times.push_back(now); });
      }
    }
  }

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
  if (number_in(settings, "readers") > 0)
    return std::make_unique<FloorSender>(address, settings);
  if (number_in(settings, "memory"))
    return std::make_unique<MemoryReader>(address, number_in(settings, "kernels") != 0);
  return std::make_unique<SocketReader>(address, number_in(settings, "polls") != 0);
}

}  // namespace cudaipc::test
