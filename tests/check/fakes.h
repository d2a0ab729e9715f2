// SPDX-License-Identifier: LGPL-2.1-or-later
// Stand-ins for a socket and a GPU, so that a part of the link can be tested alone.
#pragma once

#include <deque>
#include <future>

#include "check/check.h"
#include "memory/host/host.h"
#include "os/poller.h"
#include "transport/transport.h"

namespace cudaipc::test {

// What a FakeCarrier has sent, and what it is to read.
struct Line {
  template <class Message>
  void say(const Message& message) {
    wire::Bytes body;
    wire::encode(message, 1, body);
    input.push_back(wire::pack(wire::header_of<Message>()));
    input.back().insert(input.back().end(), body.begin(), body.end());
  }

  // The types of the whole messages that were sent since the last call.
  std::vector<int> take_types() {
    std::vector<int> types;
    for (const wire::Bytes& packet : std::exchange(output, {})) {
      if (const auto header = wire::unpack<wire::Header>(packet);
          !(header.flags & wire::Header::more))
        types.push_back(header.type);
    }
    return types;
  }

  size_t room = SIZE_MAX;  // In packets.
  std::vector<wire::Bytes> output;
  std::vector<int> attached;
  std::deque<wire::Bytes> input;  // An empty one is the peer's end.
};

template <class... Messages>
std::vector<int> types_of() {
  return {Messages::type...};
}

class FakeCarrier final : public Carrier {
 public:
  explicit FakeCarrier(Line& line) : line_(line) {}

  int fd() const override { return never_ready_.fd(); }
  Sent send(wire::Header header, wire::ByteView body, int attached) override {
    if (line_.room == 0)
      return Sent::full;
    --line_.room;
    wire::Bytes& packet = line_.output.emplace_back(wire::pack(header));
    packet.insert(packet.end(), body.begin(), body.end());
    if (attached >= 0)
      line_.attached.push_back(attached);
    return Sent::yes;
  }
  Batch read(Inbox& /*inbox*/) override {
    batch_ = std::exchange(line_.input, {});
    packets_.clear();
    for (const wire::Bytes& bytes : batch_)
      packets_.push_back({bytes});
    return {packets_};
  }
  void end_output() override { line_.room = 0; }

 private:
  Line& line_;
  Wakeup never_ready_;
  std::deque<wire::Bytes> batch_;
  std::vector<Packet> packets_;
};

inline Transport transport_on(Line& line) {
  return Transport(std::make_unique<FakeCarrier>(line));
}

// Host memory, whose work and whose new pools take as long as the test says.
class SlowDevice final : public Device {
 public:
  Location location() const override { return {}; }
  uint32_t row_alignment() const override { return 4; }
  std::unique_ptr<ExportedPool> create_pool(const PoolPlan& plan) override {
    before_new_pool();
    return host_->create_pool(plan);
  }
  std::unique_ptr<ImportedPool> import_pool(uint64_t id, PoolShape shape, const Fd& fd) override {
    return host_->import_pool(id, shape, fd);
  }
  std::shared_ptr<uint8_t> allocate(uint64_t size) override { return host_->allocate(size); }
  void copy(std::span<const Copy> copies) override { host_->copy(copies); }
  void copy_on(GpuStream /*stream*/, std::span<const Copy> copies) override { copy(copies); }
  std::unique_ptr<Fence> start_copy(std::span<const Copy> copies) override {
    return host_->start_copy(copies);
  }

  std::unique_ptr<Fence> mark(const Work& work) override {
    struct Pending final : Fence {
      explicit Pending(std::shared_future<void> work_done) : done(std::move(work_done)) {}
      void wait() override { done.wait(); }
      void poll(Time /*until*/) override {}
      std::shared_future<void> done;
    };
    return work.whole_context ? std::make_unique<Pending>(done_) : nullptr;
  }
  void finish_work() { finish_.set_value(); }

  std::function<void()> before_new_pool = [] {};

 private:
  std::shared_ptr<Device> host_ = host_device();
  std::promise<void> finish_;
  std::shared_future<void> done_ = finish_.get_future().share();
};

template <class Call>
std::string error_of(const Call& call) {
  try {
    call();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

}  // namespace cudaipc::test
