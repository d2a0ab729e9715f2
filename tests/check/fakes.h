// SPDX-License-Identifier: LGPL-2.1-or-later
// Stand-ins for a GPU and a socket, so that a part of the link can be tested alone.
#pragma once

#include <future>

#include "check/check.h"
#include "check/fake_carrier.h"
#include "memory/host/host.h"

namespace cudaipc::test {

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
