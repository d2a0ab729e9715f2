// SPDX-License-Identifier: LGPL-2.1-or-later
#include "buffers/fencing.h"

#include <array>
#include <atomic>

#include "buffers/gstcuda.h"
#include "os/clock.h"

namespace cudaipc::gst {

// Tells a context that is often busy with other work from one that has a slow moment. The score
// grows only while more than one fence in eight is delayed. Thread-safe.
class Fencing::Delays {
 public:
  // `delay` is how long a context's fence took after the memory's own stream was done.
  void note(Duration delay) {
    if (delay >= std::chrono::milliseconds(1))
      score_ += 7;
    else if (score_ > 0 && !are_frequent())
      --score_;
  }
  bool are_frequent() const { return score_ >= 7 * 16; }

 private:
  std::atomic<int> score_{0};
};

// With the policies, on any thread.
struct Fencing::Shared {
  const FenceScope scope;
  Delays delays;
  std::atomic<uint64_t> doubts{0};
};

// Makes the fences of one stream's memory, and keeps the stream alive for them.
class Fencing::Policy : public FencePolicy, public std::enable_shared_from_this<Policy> {
 public:
  Policy(GstMiniObject* stream, std::shared_ptr<Shared> shared, uint64_t known_doubts)
      : stream_(gstcuda::Stream(stream ? gst_mini_object_ref(stream) : nullptr)),
        own_work_(Work::on(gstcuda::handle_of(stream))),
        shared_(std::move(shared)),
        known_doubts_(known_doubts) {}
  ~Policy() override { cuda::drop_unless_exiting(std::move(stream_)); }

  GstMiniObject* stream() const { return stream_.get(); }

  [[gnu::hot]] std::unique_ptr<Fence> fence(Device& device) override {
    if (shared_->doubts != known_doubts_)
      return device.fence(Work::in_context());

    std::unique_ptr<Fence> rest;
    if (shared_->scope == FenceScope::context) {
      rest = device.fence(Work::in_context());
      if (!rest) {
        shared_->delays.note({});
        return nullptr;
      }
    }
    std::unique_ptr<Fence> own = device.fence(own_work_);
    if (!own && !rest)
      return nullptr;
    return std::make_unique<Pending>(shared_from_this(), std::move(own), std::move(rest));
  }

 private:
  class Pending : public Fence {
   public:
    Pending(std::shared_ptr<Policy> policy, std::unique_ptr<Fence> own, std::unique_ptr<Fence> rest)
        : policy_(std::move(policy)), own_(std::move(own)), rest_(std::move(rest)) {}

    void wait() override {
      if (own_)
        own_->wait();
      if (!rest_)
        return;
      const Time own_is_done = Clock::now();
      rest_->wait();
      policy_->shared_->delays.note(Clock::now() - own_is_done);
    }

    void poll(Time until) override { (rest_ ? rest_ : own_)->poll(until); }

   private:
    std::shared_ptr<Policy> policy_;
    std::unique_ptr<Fence> own_;
    std::unique_ptr<Fence> rest_;
  };

  std::shared_ptr<GstMiniObject> stream_;
  const Work own_work_;
  const std::shared_ptr<Shared> shared_;
  const uint64_t known_doubts_;
};

Fencing::Fencing(FenceScope scope, Warn warn)
    : scope_(scope),
      warn_(std::move(warn)),
      collisions_(cuda::spoilt_captures()),
      shared_(new Shared{scope}) {}

[[gnu::hot]] void Fencing::report_collisions() {
  constexpr uint64_t reported = UINT64_MAX;
  if (cuda::spoilt_captures() <= collisions_)
    return;
  collisions_ = reported;
  warn_(
      "a CUDA graph capture in this process was invalidated, since frames waited for all the work "
      "in its CUDA context; "
      "set fence=stream, or capture in another context or before the pipeline plays",
      Origin::here());
}

[[gnu::hot]] Work Fencing::work_on(GstMiniObject* stream) {
  if (scope_ == FenceScope::context) {
    if (shared_->delays.are_frequent() && !std::exchange(has_warned_, true)) {
      warn_(
          "frames often wait a millisecond or more for GPU work on other streams of the CUDA "
          "context; if that work does not touch them, set fence=stream",
          Origin::here());
    }
    // Marking the default stream, only to time it, would order the application's streams. An old
    // driver would also wait for the next frames' work, and that would count as a delay.
    if (has_warned_ || !stream || !cuda::can_mark_contexts())
      return Work::in_context();
  }
  if (!policy_ || policy_->stream() != stream)
    policy_ = std::make_shared<Policy>(stream, shared_, known_doubts_);
  return Work::by(policy_);
}

void Fencing::doubt_streams() {
  ++shared_->doubts;
}

void Fencing::learn_streams() {
  known_doubts_ = ++shared_->doubts;
  policy_.reset();
}

void Fencing::note_fallback(const char* why) {
  if (scope_ == FenceScope::stream && !std::exchange(has_warned_, true))
    warn_(cat("fence=stream is set, but frames wait for the whole CUDA context, since ", why),
          Origin::here());
}

}  // namespace cudaipc::gst
